"""Changing a pull request that exists. Each function is one request, so none can half happen."""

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


async def add_label(token: Token, number: int, label: str) -> None:
    await send(token, "POST", f"/issues/{number:d}/labels", {"labels": [label]})


async def remove_label(token: Token, number: int, label: str) -> None:
    # With its dots encoded, a label named ".." cannot turn this into a request for another path.
    await send(token, "DELETE", f"/issues/{number:d}/labels/{quote(label, safe='').replace('.', '%2E')}")


async def add_reviewer(token: Token, number: int, reviewer: str) -> None:
    """`reviewer` is a login, or a team as org/slug."""
    await send(token, "POST", f"/pulls/{number:d}/requested_reviewers", _person_or_team(reviewer))


async def remove_reviewer(token: Token, number: int, reviewer: str) -> None:
    await send(token, "DELETE", f"/pulls/{number:d}/requested_reviewers", _person_or_team(reviewer))


def _person_or_team(reviewer: str) -> dict[str, list[str]]:
    _, _, team = reviewer.partition("/")
    return {"reviewers": [], "team_reviewers": [team]} if team else {"reviewers": [reviewer]}
