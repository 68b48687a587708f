"""Changing a pull request that exists. Each function is one request, so none can half happen."""

from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote

from github_ops import graphql
from github_ops.tokens import Token
from github_ops.writes.request import send


async def edit_pull_request(
    token: Token, number: int, field: Literal["title", "body", "state"], value: str
) -> None:
    await send(token, "PATCH", f"/pulls/{number:d}", {field: value})


async def set_draft(token: Token, node_id: str, draft: bool) -> None:
    """REST has no route for this. It takes a token for `Operation.CHANGE_DRAFT`."""
    name = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
    query = f"mutation($id: ID!) {{ {name}(input: {{pullRequestId: $id}}) {{ pullRequest {{ isDraft }} }} }}"
    request = {"query": query, "variables": {"id": node_id}}
    graphql.data_of(await token.api.write(graphql.url(token.api), token, request))


async def add_labels(token: Token, number: int, labels: Sequence[str]) -> None:
    await send(token, "POST", f"/issues/{number:d}/labels", {"labels": list(labels)})


async def remove_label(token: Token, number: int, label: str) -> None:
    # With its dots encoded, a label named ".." cannot turn this into a request for another path.
    await send(token, "DELETE", f"/issues/{number:d}/labels/{quote(label, safe='').replace('.', '%2E')}")


async def add_reviewers(token: Token, number: int, reviewers: Sequence[str]) -> None:
    """`reviewers` are logins, and teams as org/slug."""
    await send(token, "POST", f"/pulls/{number:d}/requested_reviewers", _people_and_teams(reviewers))


async def remove_reviewers(token: Token, number: int, reviewers: Sequence[str]) -> None:
    await send(token, "DELETE", f"/pulls/{number:d}/requested_reviewers", _people_and_teams(reviewers))


def _people_and_teams(reviewers: Sequence[str]) -> dict[str, list[str]]:
    return {
        "reviewers": [name for name in reviewers if "/" not in name],
        "team_reviewers": [name.partition("/")[2] for name in reviewers if "/" in name],
    }
