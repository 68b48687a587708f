"""What a run's progress message says while it works."""

from collections import deque
from collections.abc import Callable
from typing import Protocol

from agent.events import Event, Replied, Retrying
from agent.loop import Request
from bot.chat.markup import clip, escape, visible
from bot.chat.messages import Button, Message
from bot.chat.wording import count, money
from bot.store.tables import Run, Thread

RECENT = 4
WORKING = "Working…"
_MAIN_ARGUMENTS = ("command", "code", "pattern", "path", "title", "host", "name")


def progress_key(run_id: str) -> str:
    return f"progress:{run_id}"


def working(run_id: str, status: str, detail: str = "") -> Message:
    """Both texts are mrkdwn."""
    stop = Button("stop", "Stop", run_id)
    return Message(
        "progress", f":hourglass_flowing_sand: {status}", (detail,) if detail else (), (stop,), status
    )


def over(status: str) -> Message:
    return Message("progress", details=(status,), preview=status)


class LiveUpdates(Protocol):
    def show(self, reporter: "Reporter") -> None:
        """Best effort: its latest message is shown when Slack's rate limit allows."""

    async def close(self, run_id: str) -> None: ...


class Reporter:
    def __init__(self, updates: LiveUpdates, mask: Callable[[str], str], thread: Thread, run: Run) -> None:
        self.thread, self.run = thread, run
        self._updates, self._mask = updates, mask
        self._status = WORKING
        self._recent: deque[str] = deque(maxlen=RECENT)

    def status(self, text: str) -> None:
        self._status = text
        self._updates.show(self)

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
        await self._updates.close(self.run.id)

    def message(self) -> Message:
        lines = [f"`{self._line(call, 100).replace('`', chr(39))}`" for call in self._recent]
        if self.run.steps:
            lines.append(
                count(self.run.steps, "step") + (f" · {money(self.run.cost_usd)}" if self.run.priced else "")
            )
        return working(self.run.id, self._line(self._status, 200), "\n".join(lines))

    def _line(self, text: str, limit: int) -> str:
        """An update cannot switch link previews off, so addresses are broken up."""
        flat = " ".join(self._mask(text[: limit * 20]).split())
        return escape(visible(clip(flat, limit))).replace("://", ":\u200b//")
