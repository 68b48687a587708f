"""Each region of the page, as keyed pieces of HTML."""

import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt
from markupsafe import Markup

from bot.demo.page.mrkdwn import EMOJI, Mrkdwn
from bot.demo.page.previews import Preview, preview
from bot.demo.playground import Playground, is_waiting
from bot.demo.sample import CHANNEL, PEOPLE
from bot.demo.scene import Scene
from bot.demo.standins.github import Pull
from bot.demo.standins.slack import Message
from bot.demo.standins.slack.records import unescape
from bot.demo.story import Story
from bot.receipts import Receipt
from bot.receipts.stored import StoredChain
from bot.store.threads import thread_id

MAX_DIFF_LINES = 3000
Pieces = list[tuple[str, str]]


@dataclass(frozen=True)
class Changes:
    """What git says of a pull request."""

    commits: list[list[str]]
    files: list[tuple[str, list[str]]]
    shortened: bool
    mergeable: bool


class Parts:
    def __init__(self, playground: Playground, story: Story | None, database: Path, sandbox: str) -> None:
        self._playground = playground
        self._story = story
        self._chain = StoredChain(database)
        self._entries: dict[int, dict[str, Any]] = {}
        self._changes: dict[tuple[str, str], Changes] = {}
        self._previews: dict[str, Preview] = {}
        mrkdwn = Mrkdwn(self._name_of, self.local_address)
        self._templates = Environment(
            loader=PackageLoader("bot.demo.page"), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        self._templates.filters.update(mrkdwn=mrkdwn, name=self._name_of, clock=_clock, title_of=_title_of)
        self._templates.filters["description"] = _description
        self._templates.tests["waiting"] = is_waiting
        self._templates.globals.update(
            playground=playground,
            people=PEOPLE,
            sandbox=sandbox,
            emoji=EMOJI,
            previews=self._previews,
            link=mrkdwn.link,
        )

    def page(self, scenes: Sequence[Scene], session: str) -> str:
        return self._render("index", has_story=self._story is not None, scenes=scenes, session=session)

    async def regions(self, thread: str, user: str) -> dict[str, Pieces]:
        playground = self._playground
        messages = playground.messages(thread, user)
        for file in (file for message in messages for file in message.files if file.id not in self._previews):
            self._previews[file.id] = await asyncio.to_thread(preview, file)
        pulls = [(pull, await self._changes_of(pull)) for pull in playground.pulls(thread)]
        receipts = await self._receipts(thread_id(CHANNEL, thread))
        waiting = [root for root in playground.roots if playground.waiting_card(root.ts)]
        whole = {
            "waiting": self._render("waiting", elsewhere=[root for root in waiting if root.ts != thread]),
            "waiting-count": str(len(waiting) or ""),
            "threads": self._render("threads", current=thread),
            "pull": self._render("pull", pulls=pulls),
            "receipts": self._render("receipts", receipts=receipts),
            "receipt-count": str(len(receipts) or ""),
            "pull-count": str(len(pulls) or ""),
            "modal": self._render("modal", modal=playground.slack.modals.open.get(user)),
            "home": self._render("home", view=playground.slack.homes.get(user)),
        }
        if self._story:
            whole["story"] = self._render("story", story=self._story)
        pieces = [(message.ts, self._render("message", message=message)) for message in messages]
        regions = {name: [(name, html)] for name, html in whole.items()}
        return regions | {"messages": pieces or [("welcome", self._render("welcome"))]}

    def local_address(self, url: str) -> str | None:
        """Where this page shows a stand-in's pull request, message or file. `url` may be just the path."""
        playground = self._playground
        path = url.removeprefix(playground.github.server_url).removeprefix(playground.slack.url)
        if found := re.match(r"/[^/]+/[^/]+/pull/(\d+)", path):
            for root in reversed(playground.roots):
                if any(str(pull.number) == found[1] for pull in playground.pulls(root.ts)):
                    return f"/#thread={root.ts}&panel=pull"
        if found := re.match(r"/files-pri/\w+-(\w+)/", path):
            return f"/files/{found[1]}"
        if (found := re.match(r"/archives/\w+/p(\d+)(\d{6})", path)) and (
            message := playground.slack.find(CHANNEL, f"{found[1]}.{found[2]}")
        ):
            return f"/#thread={message.thread_ts or message.ts}&panel=thread"
        return None

    def _render(self, template: str, **values: Any) -> str:
        return self._templates.get_template(f"{template}.html").render(values)

    def _name_of(self, user: str) -> str:
        account = self._playground.slack.users.get(user)
        return account.name if account else user

    async def _changes_of(self, pull: Pull) -> Changes:
        repo, key = self._playground.repo, (pull.base_sha, pull.head_sha)
        if key not in self._changes:
            log = await repo.git(
                "log", "--reverse", "--topo-order", "--format=%h%x00%an%x00%s", "..".join(key)
            )
            lines = (await repo.diff(pull.number)).split("\n")
            files = [
                _file(text) for text in re.split(r"(?m)^diff --git ", "\n".join(lines[:MAX_DIFF_LINES]))[1:]
            ]
            commits = [line.split("\0") for line in log.split("\n") if line]
            self._changes[key] = Changes(
                commits, files, len(lines) > MAX_DIFF_LINES, await repo.mergeable(pull.number)
            )
        return self._changes[key]

    async def _receipts(self, thread: str) -> list[Receipt]:
        for row in await asyncio.to_thread(self._chain.batch, max(self._entries, default=None)):
            entry = json.loads(row[-1])
            self._entries[entry["seq"]] = entry
        grouped: dict[str, list[dict[str, Any]]] = {}
        for entry in self._entries.values():
            if entry.get("receipt") and entry.get("thread") == thread:
                grouped.setdefault(entry["receipt"], []).append(entry)
        return [Receipt.fold(entries) for entries in reversed(grouped.values())]


def _file(diff: str) -> tuple[str, list[str]]:
    """One file's name, and its hunks or else what git says of it."""
    first, *lines = diff.removesuffix("\n").split("\n")
    start = next((index for index, line in enumerate(lines) if line.startswith("@@")), 0)
    return first.rpartition(" b/")[2], lines[start:]


def _description(markdown: str) -> Markup:
    """Without the hidden markers, as on GitHub. Other HTML stays text, and no image is loaded."""
    renderer = MarkdownIt("commonmark", {"html": False}).disable("image")
    return Markup(renderer.render(re.sub(r"(?s)<!--.*?-->", "", markdown)))


def _clock(ts: str) -> str:
    return datetime.fromtimestamp(float(ts)).astimezone().strftime("%H:%M")


def _title_of(message: Message) -> str:
    titles = (attachment.get("title") for attachment in message.attachments)
    return (
        unescape(re.sub(r"<@\w+>|<https?://[^/>]*/|>", "", message.text)).strip()[:200]
        or next(titles, None)
        or "A thread"
    )
