"""Creating an issue, and closing it again."""

from collections.abc import Sequence

from github_ops.records import Issue, with_marker
from github_ops.tokens import Token
from github_ops.writes.request import send


async def create_issue(
    token: Token, *, title: str, body: str, marker: str, labels: Sequence[str] = ()
) -> Issue:
    """`Issues.find_own` finds `marker`."""
    request = {"title": title, "body": with_marker(body, marker), "labels": list(labels)}
    return Issue.parse(await send(token, "POST", "/issues", request))


async def close_issue(token: Token, *, number: int) -> None:
    await send(token, "PATCH", f"/issues/{number:d}", {"state": "closed", "state_reason": "not_planned"})
