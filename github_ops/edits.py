"""What the App has changed on an issue or a pull request, according to its history on GitHub."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from github_ops import graphql
from github_ops.app import GitHubApp
from github_ops.records import Issue, PullRequest
from github_ops.tokens import Operation, Token

_BODY_EDITS = """query($id: ID!, $after: String) { node(id: $id) { ... on PullRequest {
  userContentEdits(first: 100, after: $after) {
    nodes { editor { __typename login } editedAt diff }
    pageInfo { hasNextPage endCursor }
} } } }"""


@dataclass(frozen=True)
class Edit:
    """`change` is title, body, state, draft, add_label, remove_label, add_reviewer or remove_reviewer."""

    change: str
    value: str | bool
    at: datetime


async def own_edits(app: GitHubApp, repo: str, subject: Issue | PullRequest) -> list[Edit]:
    """Oldest first."""
    identity = await app.identity()
    operation = Operation.READ_ISSUES if isinstance(subject, Issue) else Operation.READ_PULL_REQUESTS
    token, edits = await app.read_token(repo, operation), []
    async for item in token.pages(f"/issues/{subject.number:d}/events"):
        if (item.get("actor") or {}).get("login") == identity.login and (change := _change(repo, item)):
            edits.append(Edit(*change, datetime.fromisoformat(item["created_at"])))
    if isinstance(subject, PullRequest):
        edits += [
            Edit("body", version["diff"] or "", datetime.fromisoformat(version["editedAt"]))
            for version in reversed((await _versions(token, subject))[:-1])
            if version["editor"] == {"__typename": "Bot", "login": identity.slug}
        ]
    return sorted(edits, key=lambda edit: edit.at)


async def _versions(token: Token, pull: PullRequest) -> list[Mapping[str, Any]]:
    """Of the description, newest first. The last is the one that it was opened with."""
    versions, after = [], None
    while True:
        request = {"query": _BODY_EDITS, "variables": {"id": pull.node_id, "after": after}}
        answer = graphql.data_of(await token.api.post(graphql.url(token.api), token, request))
        page = answer["node"]["userContentEdits"]
        versions += page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            return versions
        after = page["pageInfo"]["endCursor"]


def _change(repo: str, item: Mapping[str, Any]) -> tuple[str, str | bool] | None:
    match event := item["event"]:
        case "renamed":
            return "title", item["rename"]["to"]
        case "closed" | "reopened":
            return "state", "closed" if event == "closed" else "open"
        case "convert_to_draft" | "ready_for_review":
            return "draft", event == "convert_to_draft"
        case "labeled" | "unlabeled":
            return "add_label" if event == "labeled" else "remove_label", item["label"]["name"]
        case "review_requested" | "review_request_removed":
            team, user = item.get("requested_team"), item.get("requested_reviewer") or {}
            name = f"{repo.partition('/')[0]}/{team['slug']}" if team else user.get("login", "ghost")
            return "add_reviewer" if event == "review_requested" else "remove_reviewer", name
    return None
