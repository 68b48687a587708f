"""The page's routes. They answer only to the page itself, since a click here is an approval."""

import asyncio
import hashlib
import json
import secrets
from importlib import resources
from urllib.parse import quote, urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.demo.bot_process import BotProcess
from bot.demo.page.parts import Parts
from bot.demo.playground import Playground
from bot.demo.sample import BEN, PEOPLE
from bot.demo.scenes import SCENES
from bot.demo.standins.github import GitFailed
from bot.demo.standins.slack.delivery import Delivery
from bot.demo.story import Story
from bot.errors import SaysoError

MAX_UPLOAD_MB = 60
MAX_TEXT = 40_000  # Slack's own limit
STATIC = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Page:
    def __init__(self, playground: Playground, bot: BotProcess) -> None:
        self.wants_reset = asyncio.Event()
        self._session = secrets.token_hex(8)
        self._scenes = [scene for scene in SCENES if scene.fits(playground)]
        self._homes_drawn: dict[str, int] = {}
        self._playground = playground
        self._bot = bot
        self._story = Story(playground) if playground.is_sample else None
        self._parts = Parts(playground, self._story, bot.home / "sayso.db", bot.sandbox)
        self._static = {
            name: resources.files(__package__).joinpath("static", name).read_bytes() for name in STATIC
        }

    def application(self) -> web.Application:
        app = web.Application(middlewares=[_guard], client_max_size=MAX_UPLOAD_MB * 10**6)
        app.add_routes(
            [
                web.get("/", self._page),
                web.get("/static/{name}", self._asset),
                web.get("/state", self._state),
                web.get("/files/{id}", self._file),
                web.get("/viewer", self._viewer),
                web.get("/open", self._open),
                web.post("/send", self._send),
                web.post("/suggestion", self._suggestion),
                web.post("/click", self._click),
                web.post("/modal/submit", self._submit_modal),
                web.post("/modal/close", self._close_modal),
                web.post("/story", self._play_story),
                web.post("/pull", self._finish_pull),
                web.post("/story/restart", self._restart_story),
                web.post("/home", self._home),
                web.post("/reset", self._reset),
            ]
        )
        return app

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(text=self._parts.page(self._scenes, self._session), content_type="text/html")

    async def _asset(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return web.Response(body=self._static[name], content_type=STATIC[name], charset="utf-8")

    async def _state(self, request: web.Request) -> web.Response:
        regions = await self._parts.regions(request.query.get("thread", ""), _person(request))
        version = hashlib.sha256(json.dumps(regions).encode()).hexdigest()
        changed = version != request.query.get("version")
        return web.json_response(
            {
                "session": self._session,
                "version": version,
                "regions": regions if changed else {},
                "home_is_stale": self._homes_drawn.get(_person(request)) != self._activity(),
            }
        )

    def _activity(self) -> int:
        """Changes whenever a message is posted, updated or deleted."""
        return hash(tuple((each.ts, len(each.history)) for each in self._playground.slack.messages))

    async def _file(self, request: web.Request) -> web.Response:
        file = self._playground.slack.files[request.match_info["id"]]
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"}
        return web.Response(body=file.content, content_type="application/octet-stream", headers=headers)

    async def _viewer(self, request: web.Request) -> web.Response:
        place = urlencode({"receipt": request.query.get("receipt", "")})
        raise web.HTTPFound(f"{await self._bot.viewer_link()}&{place}")

    async def _open(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(self._parts.local_address(request.query["path"]) or "/")

    async def _send(self, request: web.Request) -> web.Response:
        form = await request.post()
        text = str(form.get("text", "")).replace("\r\n", "\n").strip()
        attached = (each for each in form.getall("files", []) if isinstance(each, web.FileField))
        files = {each.filename: each.file.read() for each in attached}
        if not text and not files:
            raise SaysoError("Write something, or attach a file.")
        if len(text) > MAX_TEXT:
            raise SaysoError(
                f"Slack takes {MAX_TEXT:,} characters in a message. Attach longer text as a file."
            )
        thread = request.query.get("thread")
        return _go(
            await self._playground.post(_person(request), text, thread, files, mention="mention" in form)
        )

    async def _suggestion(self, request: web.Request) -> web.Response:
        return _go(await self._scenes[int(request.query["index"])].play(self._playground, _person(request)))

    async def _click(self, request: web.Request) -> web.Response:
        slack, user, button = self._playground.slack, _person(request), request.query["button"]
        match request.query["place"]:
            case "modal":
                return _acknowledged(await slack.click_modal(button, user))
            case "home":
                return _acknowledged(await slack.click_home(button, user))
            case ts:
                messages = self._playground.messages(request.query["thread"], user)
                message = {each.ts: each for each in messages}[ts]
                return _acknowledged(await slack.click(message, button, user, stale=True))

    async def _submit_modal(self, request: web.Request) -> web.Response:
        text = str((await request.post()).get("text", "")).replace("\r\n", "\n")
        return _acknowledged(await self._playground.slack.submit_modal(_person(request), text))

    async def _close_modal(self, request: web.Request) -> web.Response:
        if _person(request) in self._playground.slack.modals.open:
            self._playground.slack.close_modal(_person(request))
        return web.json_response({})

    async def _play_story(self, request: web.Request) -> web.Response:
        await self._sample_story.play(int(request.query["index"]))
        return _go(self._sample_story.thread)

    async def _restart_story(self, _: web.Request) -> web.Response:
        await self._sample_story.restart()
        return web.json_response({})

    @property
    def _sample_story(self) -> Story:
        if self._story is None:
            raise SaysoError("The story needs the sample project. Start the demo without --repo.")
        return self._story

    async def _finish_pull(self, request: web.Request) -> web.Response:
        repo = self._playground.repo
        if (pull := repo.pull(int(request.query["number"]))).closed_at:
            raise SaysoError("That pull request is no longer open.")
        if request.query["how"] == "close":
            repo.close(pull.number)
            return web.json_response({})
        try:
            await repo.merge(pull.number, by=BEN.login)
        except GitFailed:
            raise SaysoError("That pull request conflicts with its base.") from None
        return web.json_response({})

    async def _home(self, request: web.Request) -> web.Response:
        self._homes_drawn[_person(request)] = self._activity()
        await self._playground.slack.open_home(_person(request))
        return web.json_response({})

    async def _reset(self, _: web.Request) -> web.Response:
        self.wants_reset.set()
        return web.json_response({})


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    # Any port will do, as a tunnel changes it. The name must be loopback's own, against DNS rebinding.
    if request.host.partition(":")[0].lower() not in ("127.0.0.1", "localhost"):
        return web.Response(status=403, text="The demo answers only at 127.0.0.1 or localhost.")
    if request.method == "POST" and request.headers.get("Origin") != f"http://{request.host}":
        return web.Response(status=403, text="Only the demo's own page may do that.")
    try:
        response = await handler(request)
    except SaysoError as error:
        response = web.Response(status=400, text=str(error))
    except web.HTTPRequestEntityTooLarge:
        response = web.Response(status=413, text=f"The demo takes {MAX_UPLOAD_MB} MB of files in a message.")
    except (LookupError, ValueError):
        response = web.Response(status=404, text="That is not in this demo. Reload the page.")
    response.headers.update(HEADERS)
    return response


def _person(request: web.Request) -> str:
    return {person.id: person for person in PEOPLE}[request.query["user"]].id


def _acknowledged(delivery: Delivery) -> web.Response:
    if not delivery.acked:
        raise SaysoError("Sayso did not acknowledge that within Slack's three seconds. Try again.")
    return web.json_response({})


def _go(thread: str | None) -> web.Response:
    return web.json_response({"thread": thread})
