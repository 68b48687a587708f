"""Comments and reviews. Each carries a hidden marker, by which it is found after a crash."""

from collections.abc import Sequence
from typing import Protocol

from github_ops.errors import NotFound
from github_ops.names import check_object_id
from github_ops.records import Comment, with_marker
from github_ops.tokens import Token
from github_ops.writes.request import send


class OnLines(Protocol):
    """A comment on `line` of the new file, or on the lines from `start_line` to it."""

    @property
    def path(self) -> str: ...
    @property
    def line(self) -> int: ...
    @property
    def start_line(self) -> int | None: ...
    @property
    def body(self) -> str: ...


async def comment(
    token: Token, *, number: int, body: str, marker: str, reply_to: int | None = None
) -> Comment:
    """Comments on an issue or a pull request, or answers a `Comment.reply_to`."""
    request = {"body": with_marker(body, marker)}
    if reply_to is None:
        made = await send(token, "POST", f"/issues/{number:d}/comments", request)
        return Comment.parse("conversation", number, made)
    try:
        made = await send(token, "POST", f"/pulls/{number:d}/comments/{reply_to:d}/replies", request)
    except NotFound:
        raise NotFound(
            f"Pull request #{number} has no comment on a line with the id {reply_to}. "
            "Use a `reply_to` from its feedback, or leave it out to write in the conversation."
        ) from None
    return Comment.parse("line", number, made)


async def delete_comment(token: Token, *, id: int, on_line: bool = False) -> None:
    await send(token, "DELETE", f"/{'pulls' if on_line else 'issues'}/comments/{id:d}")


async def review(
    token: Token, *, number: int, commit: str, body: str, marker: str, comments: Sequence[OnLines] = ()
) -> Comment:
    """Posts a review that neither approves nor blocks. There is no way to ask for one that does."""
    request = {
        "event": "COMMENT",
        "commit_id": check_object_id(commit),
        "body": with_marker(body, marker),
        "comments": [
            {"path": each.path, "body": each.body, "line": each.line, "side": "RIGHT"}
            | ({"start_line": each.start_line, "start_side": "RIGHT"} if each.start_line else {})
            for each in comments
        ],
    }
    return Comment.parse("review", number, await send(token, "POST", f"/pulls/{number:d}/reviews", request))
