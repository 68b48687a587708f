"""What a run's progress message says while it works."""

from collections import deque

from sqlalchemy import select

from agent.events import Event, Replied, Retrying
from agent.loop import Request
from bot.services import Services
from bot.slack.blocks import Post, clip
from bot.slack.progress import progress_key, working
from bot.slack.text import escape, visible
from bot.slack.wording import count, money
from bot.store.tables import OutboxItem, Run, Thread

RECENT = 4
WORKING = "Working…"
_MAIN_ARGUMENTS = ("command", "code", "pattern", "path", "title", "host", "name")


class Reporter:
    def __init__(self, services: Services, thread: Thread, run: Run) -> None:
        self.run = run
        self._services = services
        self._channel = thread.channel
        self._epoch = thread.epoch
        self._status = WORKING
        self._recent: deque[str] = deque(maxlen=RECENT)

    def status(self, text: str) -> None:
        self._status = text
        self._services.progress.show(self.run.id, self._channel, self._find_ts, self._render)

    def calling(self, request: Request) -> None:
        subject = next(
            (request.arguments[name] for name in _MAIN_ARGUMENTS if request.arguments.get(name)), ""
        )
        self._recent.append(f"{request.name} {subject}")
        self.status(self._status)

    def listen(self, event: Event) -> None:
        if isinstance(event, Replied) and event.message.tool_calls:
            self.status(event.message.text.strip() or WORKING)
        elif isinstance(event, Retrying):
            self.status(f"The model did not answer. Trying again in {event.delay:.0f} s…")

    async def close(self) -> None:
        await self._services.progress.close(self.run.id)

    def _render(self) -> Post:
        lines = [f"`{self._line(call, 100).replace('`', chr(39))}`" for call in self._recent]
        if self.run.steps:
            lines.append(
                count(self.run.steps, "step") + (f" · {money(self.run.cost_usd)}" if self.run.priced else "")
            )
        return working(self.run.id, self._line(self._status, 200), "\n".join(lines))

    def _line(self, text: str, limit: int) -> str:
        """An update cannot switch link previews off, so addresses are broken up."""
        flat = " ".join(self._services.mask(text[: limit * 20]).split())
        return escape(visible(clip(flat, limit))).replace("://", ":\u200b//")

    async def _find_ts(self) -> str | None:
        """None once another worker has the thread: a late update would overwrite what that one says."""
        posted = (
            select(OutboxItem.ts)
            .filter_by(thread_id=self.run.thread_id, key=progress_key(self.run.id))
            .join(Thread, Thread.id == OutboxItem.thread_id)
            .where(Thread.epoch == self._epoch)
        )
        async with self._services.database.read() as session:
            return await session.scalar(posted)
