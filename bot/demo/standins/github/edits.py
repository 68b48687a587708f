"""REST routes that change a pull request: its wording, state, labels and reviewers."""

from typing import Any

from aiohttp import web

from bot.demo.standins.github.issues import BODY_EDITED, note_event
from bot.demo.standins.github.pulls import find_pull, label_json, pull_json
from bot.demo.standins.github.records import Pull, Refusal, Write, invalid
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.state import REPO, Handler, Request


def note_edit(request: Request, repo: Repository, pull: Pull, asked: dict[str, Any]) -> None:
    request.state.writes.append(
        Write(
            "pull_request_edit",
            repo.name,
            request.credential,
            number=pull.number,
            url=pull.url,
            request=asked,
        )
    )


async def edit_pull(request: Request) -> web.Response:
    (repo, pull), state, asked = find_pull(request, "write"), request.state, request.body
    if asked.get("state", pull.state) != pull.state:
        if pull.merged:
            raise invalid("PullRequest", code="custom", message="state cannot be changed. It was merged.")
        if pull.closed_at and not pull.fork and pull.head not in await repo.branches():
            message = f"state cannot be changed. The {pull.head} branch has been deleted."
            raise invalid("PullRequest", code="custom", message=message)
        pull.closed_at = None if pull.closed_at else state.clock.stamp()
        note_event(state, pull, "closed" if pull.closed_at else "reopened")
    if asked.get("title", pull.title) != pull.title:
        note_event(state, pull, "renamed", request.text("title", 256), pull.title)
        pull.title = asked["title"]
    if asked.get("body", pull.body) != pull.body:
        note_event(state, pull, BODY_EDITED, asked["body"], pull.body)
        pull.body = asked["body"]
    note_edit(request, repo, pull, asked)
    return web.json_response(pull_json(state, repo, pull))


async def add_labels(request: Request) -> web.Response:
    repo, pull = find_pull(request, "write")
    for label in request.body["labels"]:
        if label.lower() not in map(str.lower, pull.labels):
            pull.labels.append(label)
            note_event(request.state, pull, "labeled", label)
    note_edit(request, repo, pull, {"add_label": ",".join(request.body["labels"])})
    return web.json_response([label_json(repo, name) for name in pull.labels])


async def remove_label(request: Request) -> web.Response:
    (repo, pull), label = find_pull(request, "write"), request["ref"]
    if label not in pull.labels:
        raise Refusal(404, "Label does not exist")
    pull.labels.remove(label)
    note_event(request.state, pull, "unlabeled", label)
    note_edit(request, repo, pull, {"remove_label": label})
    return web.json_response([label_json(repo, name) for name in pull.labels])


def _reviewers(request: Request, repo: Repository) -> list[str]:
    teams = [f"{repo.owner}/{slug}" for slug in request.body.get("team_reviewers", [])]
    return [*request.body.get("reviewers", []), *teams]


async def add_reviewers(request: Request) -> web.Response:
    repo, pull = find_pull(request, "write")
    for login in request.body.get("reviewers", []):
        if login.lower() == pull.author.lower():
            raise Refusal(422, "Review cannot be requested from pull request author.")
        if repo.roles.get(login.lower(), "none") == "none":
            raise Refusal(422, "Reviews may only be requested from collaborators.")
    for name in _reviewers(request, repo):
        if name not in pull.reviewers:
            pull.reviewers.append(name)
            note_event(request.state, pull, "review_requested", name)
    note_edit(request, repo, pull, {"add_reviewer": ",".join(_reviewers(request, repo))})
    return web.json_response(pull_json(request.state, repo, pull), status=201)


async def remove_reviewers(request: Request) -> web.Response:
    repo, pull = find_pull(request, "write")
    for name in _reviewers(request, repo):
        if name in pull.reviewers:
            pull.reviewers.remove(name)
            note_event(request.state, pull, "review_request_removed", name)
    note_edit(request, repo, pull, {"remove_reviewer": ",".join(_reviewers(request, repo))})
    return web.json_response(pull_json(request.state, repo, pull))


ROUTES: dict[str, Handler] = {
    f"PATCH {REPO}/pulls/{{number}}": edit_pull,
    f"POST {REPO}/issues/{{number}}/labels": add_labels,
    f"DELETE {REPO}/issues/{{number}}/labels/{{ref}}": remove_label,
    f"POST {REPO}/pulls/{{number}}/requested_reviewers": add_reviewers,
    f"DELETE {REPO}/pulls/{{number}}/requested_reviewers": remove_reviewers,
}
