"""What to do about a problem on a watched pull request: start a run, or stand back and say why."""

import time
from dataclasses import dataclass, replace

from bot.chat.markup import clip, escape
from bot.chat.requests import Request
from bot.chat.service import Chat
from bot.config import PolicyFile
from bot.store import Database, watches
from bot.store.tables import Thread, Watch
from bot.triggers.problems import Problem, looks_flaky
from github_ops import FailedCheck, Reads
from github_ops.polling import Polls, PullStatus

MAX_ROUNDS = 3
MAX_QUOTED = 6000
_UNSTARTED = "the workflow failed to start, so it has no log. Its file in .github/workflows may be invalid."


@dataclass(frozen=True)
class Responses:
    database: Database
    policy: PolicyFile
    chat: Chat
    reads: Reads
    polls: Polls

    async def writers(self, repo: str, logins: set[str]) -> set[str]:
        """Those of them who are people with write access. Nobody else can start a run, or hold one back."""
        people = (login for login in logins if not login.endswith("[bot]"))
        return {login for login in people if await self.reads.access(repo, login) in ("write", "admin")}

    async def reason_to_stand_back(
        self, thread: Thread, watch: Watch, status: PullStatus, problem: Problem
    ) -> str:
        """mrkdwn, or empty to go ahead."""
        repo, pull = thread.repo or "", status.pull
        arose = min(problem.at or watch.changed_at, time.time())
        since = max(arose - self.policy.current.limits.watch_interval.total_seconds(), watch.created_at)
        async with self.database.read() as session:
            ours = {watch.seen.first_head or pull.head, *await watches.pushed_commits(session, thread.id)}
            asker = await watches.asked_since(session, thread.id, max(arose, watch.created_at))
        if watch.rounds >= MAX_ROUNDS:
            return f"I have had {MAX_ROUNDS} rounds on this pull request"
        if pull.head not in ours:
            return "someone else has pushed to the branch"
        if asker:
            return f"<@{asker}> has asked me for something since"
        talk = (c for c in status.discussion if c.kind == "conversation" and c.created_at)
        authors = {c.author for c in talk if c.created_at and c.created_at.timestamp() >= int(since)}
        if spoke := await self.writers(repo, authors - {review.author for review in problem.reviews}):
            return f"{escape(min(spoke))} has commented on the pull request since"
        if not problem.reviews and (speaker := await self.chat.speaker_since(thread, since)):
            return f"<@{speaker}> has spoken here since"
        if problem.failed and (base := await self.reads.branch_head(repo, pull.base)):
            on_base, _ = await self.polls.checks(repo, base)
            if {check.name for check in problem.failed} <= {c.name for c in on_base if c.state == "failed"}:
                return "the same checks fail on the base too"
        return ""

    async def request(self, thread: Thread, watch: Watch, status: PullStatus, problem: Problem) -> Request:
        repo, pull = thread.repo or "", status.pull
        key = f"watch:{thread.id}:{pull.number}:{problem.key}"
        request = Request(
            key, watch.owner, escape(problem.task), origin=problem.origin, ts=f"{time.time():.6f}"
        )
        if problem.reviews:
            ids = {review.id for review in problem.reviews}
            discussion = await self.reads.discussion(repo, pull.number)
            comments = [*problem.reviews, *(each for each in discussion if each.review in ids)]
            places = (f" on {c.path}:{c.line} (reply_to={c.reply_to})" if c.path else "" for c in comments)
            quoted = [
                (c.author, f"review{at}: {clip(c.body, MAX_QUOTED)}")
                for c, at in zip(comments, places, strict=True)
            ]
            return replace(request, quoted=quoted)
        if not problem.failed:
            return request
        failed = (await self.reads.ci_logs(repo, pull.head)).failed
        unstarted = [("CI", f"{check.name}: {_UNSTARTED}") for check in problem.failed if not check.started]
        was_rerun = any(each.startswith(f"check:{pull.head}:") for each in watch.seen.answered)
        if failed and all(map(looks_flaky, failed)) and not (was_rerun or unstarted):
            return replace(request, tool="rerun_checks")
        return replace(request, quoted=[*unstarted, *(("CI", _failure(check)) for check in failed)])


def _failure(check: FailedCheck) -> str:
    log = (check.log or check.no_log or "")[-MAX_QUOTED:]
    return "\n".join(
        filter(None, [f"{check.name}: {check.conclusion}", check.summary, *check.annotations, log])
    )
