"""The progress message. Its live updates are best effort, and share what is left of Slack's update rate."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from bot.slack.api import Slack, SlackError
from bot.slack.blocks import Post, actions, button, context, section

log = structlog.get_logger()

# Slack allows 50 updates a minute in a workspace. The rest is kept for cards.
UPDATES_PER_MINUTE = 30
BURST = 4
PATIENCE = 5.0  # seconds; a card or a reply waits for the update that is on its way


def progress_key(run_id: str) -> str:
    return f"progress:{run_id}"


def working(run_id: str, status: str, detail: str = "") -> Post:
    """Both arguments are mrkdwn."""
    blocks = [section(f":hourglass_flowing_sand: {status}"), *([context(detail)] if detail else [])]
    return Post("progress", status, [*blocks, actions(button("stop", "Stop", run_id))])


def over(status: str) -> Post:
    return Post("progress", status, [context(status)])


class UpdateBudget:
    """A token bucket. Cards spend without asking, so only progress ever waits."""

    def __init__(self) -> None:
        self.workers: Callable[[], int] = lambda: 1  # the budget is shared among them
        self._full_at = 0.0

    @property
    def _interval(self) -> float:
        return 60 / UPDATES_PER_MINUTE * self.workers()

    def spend(self) -> None:
        now = time.monotonic()
        self._full_at = max(self._full_at, min(max(self._full_at, now) + self._interval, now + 60))

    def pause(self, seconds: float) -> None:
        self._full_at = max(self._full_at, time.monotonic() + seconds + BURST * self._interval)

    def wait(self) -> float:
        return max(0.0, self._full_at - time.monotonic() - (BURST - 1) * self._interval)


@dataclass
class _Pending:
    channel: str
    find_ts: Callable[[], Awaitable[str | None]]
    render: Callable[[], Post]


class ProgressUpdates:
    """Keeps only each run's latest state, and serves the run that has waited longest."""

    def __init__(self, slack: Slack, budget: UpdateBudget) -> None:
        self._slack = slack
        self._budget = budget
        self._pending: dict[str, _Pending] = {}
        self._changed = asyncio.Event()
        self._sending: tuple[str, asyncio.Event] | None = None

    def show(
        self,
        run_id: str,
        channel: str,
        find_ts: Callable[[], Awaitable[str | None]],
        render: Callable[[], Post],
    ) -> None:
        self._pending[run_id] = _Pending(channel, find_ts, render)
        self._changed.set()

    async def close(self, run_id: str) -> None:
        """After this no live update can overwrite what the outbox says next."""
        if self._sending and self._sending[0] == run_id:
            await self._sending[1].wait()
        self._pending.pop(run_id, None)

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            await asyncio.sleep(0.5)
            while wait := self._budget.wait():
                await asyncio.sleep(wait)
            if not self._pending:
                self._changed.clear()
                continue
            run_id = next(iter(self._pending))
            self._sending = run_id, asyncio.Event()
            try:
                async with asyncio.timeout(PATIENCE):
                    await self._send(run_id, self._pending.pop(run_id))
            except Exception as error:  # the next update makes up for this one
                if isinstance(error, SlackError) and error.retry_after:
                    self._budget.pause(error.retry_after)
                log.info("a progress update was dropped", cause=str(error))
            finally:
                self._sending[1].set()
                self._sending = None

    async def _send(self, run_id: str, pending: _Pending) -> None:
        if (ts := await pending.find_ts()) is None:  # not posted yet
            self._pending.setdefault(run_id, pending)
            return
        post = pending.render()
        self._budget.spend()
        await self._slack.call(
            "chat.update", channel=pending.channel, ts=ts, text=post.text, blocks=post.blocks
        )
