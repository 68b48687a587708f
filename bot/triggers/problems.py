"""What needs doing on a watched pull request, and how its state is told. Nothing here does any I/O."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.chat.markup import clip, escape, inline_code
from bot.chat.wording import count
from bot.store.tables import Origin
from github_ops import Comment, FailedCheck
from github_ops.polling import CheckResult, PullStatus

NAMED = 5
_REVIEW = "Its comments are quoted. Publish the changes that it needs, and answer questions with `comment`."
_CHECKS = "Their logs are quoted. Publish a fix or, if the change is not the cause, call `rerun_checks`."
# Failures of the machinery around a job, which say nothing of the code.
_FLAKY = re.compile(
    r"lost communication with the server|runner has received a shutdown signal|was not acquired by runner"
    r"|ECONNRESET|ETIMEDOUT|EAI_AGAIN|connection reset by peer|temporary failure in name resolution"
    r"|could not resolve host|TLS handshake timeout|socket hang up|no space left on device|toomanyrequests"
    r"|\b(?:429 too many requests|502 bad gateway|503 service unavailable|504 gateway time)",
    re.I,
)
_ASSERTION = re.compile(r"assert|expected|syntaxerror|compil(?:e|ation) (?:error|failed)", re.I)


@dataclass(frozen=True)
class Problem:
    """`key` is the same at every look at one event. `at` is when it arose, if GitHub says."""

    key: str
    origin: Origin
    words: str  # mrkdwn
    task: str  # for the model
    at: float | None = None
    failed: tuple[CheckResult, ...] = ()
    reviews: tuple[Comment, ...] = ()


def problems_of(status: PullStatus, writers: Collection[str], answered: Collection[str]) -> list[Problem]:
    """In the order in which to take them: a conflict keeps CI from running, and a review may undo a fix."""
    pull, found = status.pull, []
    where = f"pull request #{pull.number}"
    if status.mergeable is False:
        task = f"Resolve the conflict on {where}\nMerge the base with `sync`, run the tests, and publish."
        found.append(Problem(f"conflict:{pull.head}", "check", "the conflict", task))
    reviews = [review for review in requests_for_changes(status) if review.author in writers]
    if reviews := [review for review in reviews if f"review:{review.id}" not in answered]:
        task = f"Address the review on {where}\n{_REVIEW}"
        at = max(review.created_at.timestamp() if review.created_at else 0.0 for review in reviews)
        found.append(
            Problem(f"review:{reviews[-1].id}", "review", "the review", task, at, reviews=tuple(reviews))
        )
    failed = tuple(check for check in status.checks if check.state == "failed")
    if failed and all(check.state != "running" for check in status.checks):
        task = f"Fix the failed checks on {where}\n{_CHECKS}"
        key, at = (
            f"check:{pull.head}:{max(check.id for check in failed)}",
            max(check.ended_at for check in failed),
        )
        found.append(Problem(key, "check", "the failed checks", task, at or None, failed))
    return [problem for problem in found if problem.key not in answered]


def requests_for_changes(status: PullStatus) -> list[Comment]:
    """All that stand, oldest first. Approving, or a dismissal, settles a reviewer's earlier ones."""
    standing: list[Comment] = []
    for review in (each for each in status.discussion if each.kind == "review"):
        if review.verdict == "changes_requested":
            standing.append(review)
        elif review.verdict in ("approved", "dismissed"):
            standing = [each for each in standing if each.author != review.author]
    return standing


def verdicts(status: PullStatus) -> list[Comment]:
    """Each reviewer's latest review that took a side, or their latest comment if none did."""
    latest: dict[str, Comment] = {}
    for review in (each for each in status.discussion if each.kind == "review" and each.verdict != "pending"):
        if review.author != status.pull.author and (
            review.verdict != "commented" or review.author not in latest
        ):
            latest[review.author] = review
    return sorted(latest.values(), key=lambda review: review.id)


def looks_flaky(check: FailedCheck) -> bool:
    """Only a GitHub Actions job, which has a log, can be run again."""
    if check.log is None:
        return False
    return check.conclusion in ("timed_out", "cancelled") or bool(
        _FLAKY.search(check.log) and not _ASSERTION.search(check.log)
    )


def describe(status: PullStatus) -> list[str]:
    """Lines of mrkdwn."""
    by_state = {
        state: [c.name for c in status.checks if c.state == state]
        for state in ("failed", "running", "passed")
    }
    lines = []
    if by_state["failed"]:
        lines.append(f":x: Failed: {_names(by_state['failed'])}")
    if by_state["running"]:
        lines.append(f":hourglass_flowing_sand: Still running: {_names(by_state['running'])}")
    if not lines:
        passed = by_state["passed"]
        lines.append(
            f":white_check_mark: {count(len(passed), 'check')} passed"
            if passed
            else "No checks have reported yet"
        )
    if status.unread:
        lines.append(f":warning: I may not read {status.unread}. `sayso doctor` says how to allow it.")
    said = {"approved": "approved", "changes_requested": "asked for changes", "commented": "commented"}
    lines += [f"{escape(r.author)} {said[r.verdict]}" for r in verdicts(status)[-NAMED:] if r.verdict in said]
    if status.mergeable is False:
        lines.append(f":warning: It conflicts with {inline_code(status.pull.base)}")
    return lines


def _names(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(inline_code(clip(name, 60)) for name in names[:NAMED]) + more
