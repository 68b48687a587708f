"""The progress message. Its live updates are best effort, and share what is left of Slack's update rate."""

import asyncio
import time
from collections.abc import Callable

import structlog

from bot.chat.progress import Reporter, progress_key
from bot.chat.service import SlackError
from bot.slack.api import Slack
from bot.slack.render import plain_post
from bot.store import Database, mail

log = structlog.get_logger()

# Slack allows 50 updates a minute in a workspace. The rest is kept for cards.
UPDATES_PER_MINUTE = 30
BURST = 4
PATIENCE = 5.0  # seconds; a card or a reply waits for the update that is on its way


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


class ProgressUpdates:
    """Keeps only each run's latest state, and serves the run that has waited longest."""

    def __init__(self, slack: Slack, database: Database, budget: UpdateBudget) -> None:
        self._slack, self._database, self._budget = slack, database, budget
        self._pending: dict[str, Reporter] = {}
        self._changed = asyncio.Event()
        self._sending: tuple[str, asyncio.Event] | None = None

    def show(self, reporter: Reporter) -> None:
        self._pending[reporter.run.id] = reporter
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

    async def _send(self, run_id: str, reporter: Reporter) -> None:
        async with self._database.read() as session:
            ts = await mail.posted_at(session, reporter.thread, progress_key(run_id))
        if ts is None:  # not posted yet, or no longer ours to overwrite
            self._pending.setdefault(run_id, reporter)
            return
        post, channel = plain_post(reporter.message()), reporter.thread.channel
        self._budget.spend()
        await self._slack.call("chat.update", channel=channel, ts=ts, text=post.text, blocks=post.blocks)
