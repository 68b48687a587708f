"""Polling the watched pull requests. A repository's feed says which quiet ones are worth a look."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import structlog

from bot.chat.markup import escape
from bot.chat.outbox import Outbox
from bot.chat.requests import Request
from bot.chat.watching import watch_key, watch_message
from bot.chat.wording import span
from bot.gate import EXPLAINED
from bot.gate.outages import is_passing
from bot.inbox import Inbox
from bot.store import Session, mail, runs, watches
from bot.store.tables import Seen, Thread, Watch
from bot.store.threads import Change, Threads
from bot.triggers.problems import Problem, describe, problems_of, requests_for_changes
from bot.triggers.responses import Responses
from github_ops import NotFound, NotInstalled, RateLimited
from github_ops.polling import Feed, Polls, PullStatus

log = structlog.get_logger()

# Outside CI appears in no feed. So a pull request is looked at in every round for this long after a change...
ACTIVE_SECONDS = 3600
SWEEP_SECONDS = 12 * 3600  # ...and at least this often after that.
IDLE_SECONDS = 14 * 86400
REPOSITORIES_AT_ONCE = 8


@dataclass
class Watcher:
    threads: Threads
    inbox: Inbox
    outbox: Outbox
    polls: Polls
    responses: Responses
    _limited_until: dict[str, float] = field(default_factory=dict)

    async def poll(self) -> None:
        by_repo = defaultdict(list)
        async with self.threads.database.read() as session:
            for watch, repo in await watches.polled_by(session, self.threads.worker):
                by_repo[repo].append(watch)
        slots = asyncio.Semaphore(REPOSITORIES_AT_ONCE)

        async def poll_one(repo: str) -> None:
            async with slots:
                if time.time() >= self._limited_until.get(repo, 0):
                    await self._poll_repository(repo, by_repo[repo])

        await asyncio.gather(*map(poll_one, by_repo))

    async def _poll_repository(self, repo: str, watched: list[Watch]) -> None:
        try:
            feed = await self.polls.feed(repo, {watch.seen.base for watch in watched} - {""})
            for watch in watched:
                if _is_worth_a_look(watch, feed):
                    await self._look_or_explain(repo, watch, feed)
        except RateLimited as limit:
            self._limited_until[repo] = time.time() + limit.retry_after
            log.warning("watching waits for GitHub's rate limit", repo=repo, seconds=limit.retry_after)
        except NotInstalled as error:
            for watch in watched:
                await self._end(watch, escape(str(error)))
        except EXPLAINED as error:
            await self._explain(repo, watched, error)

    async def _look_or_explain(self, repo: str, watch: Watch, feed: Feed) -> None:
        """Trouble with one pull request must not hide the rest of its repository."""
        try:
            await self._look(repo, watch, feed)
        except (RateLimited, NotInstalled):
            raise
        except EXPLAINED as error:
            await self._explain(repo, [watch], error)

    async def _explain(self, repo: str, watched: list[Watch], error: Exception) -> None:
        """Trouble that will not pass by itself replaces what the message says, which may be out of date."""
        log.warning("a poll failed, and will be tried again", repo=repo, cause=str(error))
        if is_passing(error):
            return
        lines = (f":warning: I cannot read it, and will keep trying. {escape(str(error))}",)
        for watch in watched:
            if _is_idle(watch):
                await self._end(watch, f"I cannot read it. {escape(str(error))}")
            elif watch.seen.lines != lines:
                await self._store(watch, replace(watch.seen, lines=lines, unsettled=True))

    async def _look(self, repo: str, watch: Watch, feed: Feed) -> None:
        try:
            status = await self.polls.status(repo, watch.number)
        except NotFound:
            await self._end(watch, "GitHub no longer has it.")
            return
        if status.pull.state != "open":
            await self._end(watch, f"It was {status.pull.state}.")
            return
        handled = {*watch.seen.answered, *watch.seen.left}
        asking = {r.author for r in requests_for_changes(status) if f"review:{r.id}" not in handled}
        writers = await self.responses.writers(repo, asking)
        problem = next(iter(problems_of(status, writers, handled)), None)
        seen = replace(
            watch.seen,
            head=status.pull.head,
            first_head=watch.seen.first_head or status.pull.head,
            base=status.pull.base,
            lines=tuple(describe(status)),
            unsettled=bool(problem)
            or status.mergeable is None
            or any(c.state == "running" for c in status.checks),
            left=(
                *watch.seen.left,
                *(f"review:{r.id}" for r in requests_for_changes(status) if r.author in asking - writers),
            ),
        )
        seen = replace(seen, marks=_marks(watch.number, seen, feed))
        if _is_idle(watch) and (seen.lines, seen.head) == (watch.seen.lines, watch.seen.head):
            await self._end(watch, f"Nothing has happened on it for {span(IDLE_SECONDS)}.")
        elif problem and replace(seen, marks=watch.seen.marks) == watch.seen:  # it has stood for a round
            await self._respond(watch, status, problem)
        elif seen != watch.seen or time.time() - watch.looked_at > ACTIVE_SECONDS:
            await self._store(watch, seen)

    async def _store(self, before: Watch, seen: Seen) -> None:
        async with self.threads.change(before.thread_id) as change:
            if watch := await self._unchanged(change, before):
                if (seen.lines, seen.head) != (watch.seen.lines, watch.seen.head):
                    watch.changed_at = time.time()
                    await self.outbox.put(change, watch_key(watch), watch_message(watch, seen.lines))
                watch.seen, watch.looked_at = seen, time.time()

    async def _respond(self, before: Watch, status: PullStatus, problem: Problem) -> None:
        """A thread that is at work, or whose card waits, is left to finish first."""
        async with self.threads.database.read() as session:
            if await _is_busy(session, before.thread_id):
                return
            thread = await session.get_one(Thread, before.thread_id)
        try:
            reason = await self.responses.reason_to_stand_back(thread, before, status, problem)
            request = None if reason else await self.responses.request(thread, before, status, problem)
        except EXPLAINED as error:
            if is_passing(error):
                raise
            reason, request = f"I could not look into it: {escape(str(error)).rstrip('.')}", None
        keys = (problem.key, *(f"review:{review.id}" for review in problem.reviews[:-1]))
        async with self.threads.change(thread.id) as change:
            if not (watch := await self._unchanged(change, before)) or await _is_busy(
                change.session, thread.id
            ):
                return
            if request:
                watch.seen, watch.rounds = (
                    replace(watch.seen, answered=(*watch.seen.answered, *keys)),
                    watch.rounds + 1,
                )
                self.outbox.say(change, _announcement(watch, problem, request))
                await self.inbox.add(change, request.to_item(thread.id))
            else:
                watch.seen = replace(watch.seen, left=(*watch.seen.left, *keys))
                self.outbox.say(
                    change,
                    f"<@{watch.owner}> I am leaving {problem.words} on <{watch.url}|#{watch.number}> alone, "
                    f"because {reason}. Mention me with what to do, or with `watch` to have me take it up.",
                )

    async def _end(self, before: Watch, why: str) -> None:
        async with self.threads.change(before.thread_id) as change:
            if watch := await self._unchanged(change, before):
                watches.end(watch)
                await self.outbox.put(change, watch_key(watch), watch_message(watch, [why]))

    async def _unchanged(self, change: Change, before: Watch) -> Watch | None:
        """The row, unless another worker or a command has changed it since it was read."""
        watch = await change.session.get_one(Watch, before.thread_id)
        if watch.ended_at or (watch.seen, watch.created_at) != (before.seen, before.created_at):
            return None
        await self.threads.adopt_if_orphaned(change)
        return watch


def _is_idle(watch: Watch) -> bool:
    return time.time() - watch.changed_at > IDLE_SECONDS


def _is_worth_a_look(watch: Watch, feed: Feed) -> bool:
    """An idle one gets a last look: it may have changed while Sayso was stopped."""
    if watch.seen.unsettled or _is_idle(watch) or time.time() - watch.changed_at < ACTIVE_SECONDS:
        return True
    is_overdue = watch.looked_at < max(time.time() - SWEEP_SECONDS, feed.since)
    return is_overdue or _marks(watch.number, watch.seen, feed) != watch.seen.marks


def _marks(number: int, seen: Seen, feed: Feed) -> tuple[str, str, str]:
    """What the feed says of one pull request. What has dropped out of the feed has not changed."""
    updated, base, runs = seen.marks
    return (
        str(feed.updated.get(number, updated)),
        feed.heads.get(seen.base, base),
        feed.workflow_runs.get(seen.head, runs),
    )


async def _is_busy(session: Session, thread_id: str) -> bool:
    waiting = await mail.received(session, thread_id=thread_id, kind="mention", state="new")
    return bool(waiting or await runs.open_in(session, thread_id))


def _announcement(watch: Watch, problem: Problem, request: Request) -> str:
    link = f"<{watch.url}|#{watch.number}>"
    if request.tool:
        return f"The failure on {link} looks flaky, so I suggest running it again."
    return f"I am starting on {problem.words} on {link}, for <@{watch.owner}>."
