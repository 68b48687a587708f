"""The little of GitHub's GraphQL API that REST has no route for: drafts, and who edited a description."""

from typing import Any

from aiohttp import web

from bot.demo.standins.github.app import covers
from bot.demo.standins.github.edits import note_edit
from bot.demo.standins.github.issues import BODY_EDITED, note_event
from bot.demo.standins.github.records import Pull
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.state import Handler, Request

DRAFT_MUTATIONS = {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}


async def answer(request: Request) -> web.Response:
    """Errors come with status 200. The pull request is the one whose node id is the variable `id`."""
    query, token = request.text("query"), request.token
    node = request.body.get("variables", {}).get("id")
    visible = [repo for repo in request.state.installed() if repo.name in token.repositories]
    found = [(r, pull) for r in visible for pull in r.pulls if node == f"PR_{r.id}_{pull.number}"]
    if not found:
        return _error("NOT_FOUND", f"Could not resolve to a node with the global id of '{node}'")
    mutation = next((name for name in DRAFT_MUTATIONS if f"{name}(" in query), None)
    needed = {"pull_requests": "write", "contents": "write"} if mutation else {"pull_requests": "read"}
    if not all(covers(token.permissions, *permission) for permission in needed.items()):
        return _error("FORBIDDEN", "Resource not accessible by integration")
    if mutation:
        return _change_draft(request, *found[0], mutation)
    if "userContentEdits(" in query:
        edits = {"nodes": _body_edits(found[0][1]), "pageInfo": {"hasNextPage": False, "endCursor": None}}
        return web.json_response({"data": {"node": {"userContentEdits": edits}}})
    return _error("UNPROCESSABLE", "This stand-in does not know that query.")


def _change_draft(request: Request, repo: Repository, pull: Pull, mutation: str) -> web.Response:
    draft = DRAFT_MUTATIONS[mutation]
    if pull.closed_at:
        return _error("UNPROCESSABLE", "The pull request is closed.")
    if pull.draft != draft:
        pull.draft = draft
        note_event(request.state, pull, "convert_to_draft" if draft else "ready_for_review")
    note_edit(request, repo, pull, {"draft": draft})
    return web.json_response({"data": {mutation: {"pullRequest": {"isDraft": draft}}}})


def _body_edits(pull: Pull) -> list[dict[str, Any]]:
    """Newest first. Once there is an edit, the first version is listed too. A bot's login has no [bot]."""
    edits = [event for event in pull.events if event.event == BODY_EDITED]
    versions = [(pull.author, pull.created_at, edit.before) for edit in edits[:1]]
    versions += [(edit.actor, edit.created_at, edit.subject) for edit in edits]
    return [
        {
            "editor": {"__typename": "Bot" if "[" in login else "User", "login": login.removesuffix("[bot]")},
            "editedAt": at,
            "diff": body,
        }
        for login, at, body in reversed(versions)
    ]


def _error(kind: str, message: str) -> web.Response:
    return web.json_response({"data": None, "errors": [{"type": kind, "message": message}]})


ROUTES: dict[str, Handler] = {"POST /graphql": answer}
