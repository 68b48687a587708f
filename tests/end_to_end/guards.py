"""What the tests of approvals, the network and receipts have in common."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from bot.demo.standins.loopback import serving
from tests.changing import paths_under
from tests.world import REPO, call


def bash(command):
    return call("bash", command=command)


def risky(word):
    """A command that always asks, and prints the word in capitals if it runs."""
    return bash(f"rm -rf docs; echo {word} | tr a-z A-Z")


def write(path, content="x\n"):
    return call("write", path=path, content=content)


def configure_repo(world, **settings):
    world.configure({"repos": {REPO: settings}})


def results(thread):
    """What the model has been told by the tools in one thread, oldest first."""
    words = thread.root.text.partition("> ")[2]
    requests = (r for r in reversed(thread.world.model.requests) if f">{words}</request>" in r.text)
    return [seen.text for seen in next(requests).messages if seen.role == "tool"]


async def refusal(thread, card, user, button="approve"):
    """Clicks, and returns the private answer. The card must still be open."""
    await thread.click(card, button, user)
    answer = await thread.private(user)
    assert "approve" in card.buttons
    return answer.content


async def decide_all(thread, button="approve"):
    """Presses one button on every card until the run's reply comes. Returns that reply."""
    replies = len(thread.replies)
    pressed = set()

    def waiting():
        return [card for card in thread.cards if "approve" in card.buttons and card not in pressed]

    while await thread.world.until(lambda: waiting() or thread.replies[replies:], "a card or the reply"):
        if not waiting():
            return thread.replies[replies]
        pressed.add(card := waiting()[0])
        await thread.click(card, button)
    raise AssertionError


def kinds(entries):
    return [(entry["kind"], entry["status"]) for entry in entries]


def of_thread(entries, thread):
    return [entry for entry in entries if entry.get("link", "").endswith(thread.ts.replace(".", ""))]


def links_in(message):
    """The addresses in a message's markup."""
    return [
        part.split("|")[0].split(">")[0] for part in message.content.split("<") if part.startswith("http")
    ]


async def fetch(*urls):
    """Opens each in turn in one browser. Returns the last status and text."""
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        for url in urls:
            async with browser.get(url) as response:
                page = response.status, await response.text()
    return page


@dataclass
class Site:
    """A web server on loopback. `/to?URL` redirects; any other path is noted and answered."""

    port: int = 0
    paths: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    pages: dict[str, str] = field(default_factory=dict)

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def name(self):
        return f"localhost:{self.port}"

    async def _serve(self, request):
        self.paths.append(request.path)
        if request.path == "/to":
            raise web.HTTPFound(request.query_string)
        if request.path in self.pages:
            return web.Response(text=self.pages[request.path], content_type="text/html")
        return web.Response(body=self.files.get(request.path, f"served {request.path}\n".encode()))


@asynccontextmanager
async def site():
    app, made = web.Application(), Site()
    app.router.add_route("*", "/{path:.*}", made._serve)
    async with serving(app) as url:
        made.port = int(url.rpartition(":")[2])
        yield made


def curl(where):
    """By default the sandbox's own loopback is exempt from the proxy; the tests' servers are the host's."""
    return f"curl -sS -m 20 --noproxy '' http://{where}"


async def sandbox_file(world, name):
    """Where the host keeps a file that a sandbox has made."""
    found = await asyncio.to_thread(paths_under, world.home / "workspaces")
    (path,) = [path for path in found if path.match(name)]
    return path
