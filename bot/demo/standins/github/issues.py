"""REST routes for issues, and for the conversation and history that pull requests share with them."""

from typing import Any

from aiohttp import web

from bot.demo.standins.github.images import rendered
from bot.demo.standins.github.pulls import comment_json, label_json, team_json
from bot.demo.standins.github.records import Comment, Event, Issue, Pull, Refusal, Write
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.state import REPO, Handler, Request, State

BODY_EDITED = "body_edited"
"""Not one of GitHub's events: only GraphQL tells of it."""


def issue_json(state: State, repo: Repository, issue: Issue | Pull) -> dict[str, Any]:
    links = dict.fromkeys(["url", "html_url", "labels_url", "comments_url", "events_url"], issue.url)
    answer = links | {
        "id": repo.id * 10_000 + issue.number,
        "node_id": f"I_{repo.id}_{issue.number}",
        "repository_url": repo.url,
        "number": issue.number,
        "state": issue.state,
        "title": issue.title,
        "body": issue.body or None,
        "user": state.add_user(issue.author),
        "labels": [label_json(repo, name) for name in issue.labels],
        "milestone": None,
        "locked": issue.locked,
        "comments": len(issue.comments),
        "created_at": issue.created_at,
        "updated_at": issue.closed_at or issue.created_at,
        "closed_at": issue.closed_at,
    }
    if isinstance(issue, Pull):
        answer["pull_request"] = dict.fromkeys(["url", "html_url", "diff_url", "patch_url"], issue.url)
    return answer


def event_json(state: State, issue: Issue | Pull, event: Event) -> dict[str, Any]:
    answer = {
        "id": event.id,
        "node_id": f"E_{event.id}",
        "url": issue.url,
        "actor": state.add_user(event.actor),
        "event": event.event,
        "commit_id": None,
        "commit_url": None,
        "created_at": event.created_at,
    }
    if event.event.endswith("labeled"):
        answer["label"] = {"name": event.subject, "color": "ededed"}
    elif event.event == "renamed":
        answer["rename"] = {"from": event.before, "to": event.subject}
    elif event.event.startswith("review_request") and "/" in event.subject:
        answer["requested_team"] = team_json(event.subject)
    elif event.event.startswith("review_request"):
        answer["requested_reviewer"] = state.add_user(event.subject)
    return answer


def find_issue(request: Request, level: str = "read") -> tuple[Repository, Issue | Pull]:
    """These routes take `issues` for an issue and `pull_requests` for a pull request."""
    try:
        issue = request.repo("metadata").issue(int(request["number"]))
    except KeyError:
        raise Refusal(404, "Not Found") from None
    repo = request.repo("pull_requests" if isinstance(issue, Pull) else "issues", level)
    if isinstance(issue, Issue) and issue.deleted:
        raise Refusal(410, "This issue was deleted")
    return repo, issue


def note_event(state: State, issue: Issue | Pull, event: str, subject: str = "", before: str = "") -> None:
    issue.events.append(Event(next(state.ids), event, state.app.login, state.clock.stamp(), subject, before))


def check_unlocked(issue: Issue | Pull) -> None:
    if issue.locked:
        raise Refusal(403, "Unable to create comment because issue is locked.")


def posted(request: Request, repo: Repository, number: int, comment: Comment) -> web.Response:
    write = Write("comment", repo.name, request.credential, number=number, id=comment.id, url=comment.url)
    request.state.writes.append(write)
    return web.json_response(comment_json(request.state, comment), status=201)


async def get_issue(request: Request) -> web.Response:
    return rendered(request, issue_json(request.state, *find_issue(request)))


async def list_issues(request: Request) -> web.Response:
    """Newest first, with the pull requests among them."""
    repo, query = request.repo("issues"), request.http.query
    everything: list[Issue | Pull] = [*(issue for issue in repo.issues if not issue.deleted), *repo.pulls]
    return request.page(
        [
            issue_json(request.state, repo, issue)
            for issue in sorted(everything, key=lambda issue: -issue.number)
            if query.get("state", "open") in ("all", issue.state)
            and query.get("creator", issue.author).lower() == issue.author.lower()
        ]
    )


async def create_issue(request: Request) -> web.Response:
    repo, state = request.repo("issues", "write"), request.state
    body = request.text("body") if request.body.get("body") else ""
    labels = request.body.get("labels", ())
    issue = repo.add_issue(request.text("title", 256), body, author=state.app.login, labels=labels)
    for label in labels:
        note_event(state, issue, "labeled", label)
    state.writes.append(Write("issue", repo.name, request.credential, number=issue.number, url=issue.url))
    return web.json_response(issue_json(state, repo, issue), status=201)


async def close_issue(request: Request) -> web.Response:
    (repo, issue), state = find_issue(request, "write"), request.state
    if request.body.get("state") != "closed":
        raise Refusal(422, "This stand-in edits an issue only to close it.")
    if not issue.closed_at:
        repo.close(issue.number)
        note_event(state, issue, "closed")
    write = Write("issue_closure", repo.name, request.credential, number=issue.number, url=issue.url)
    state.writes.append(write)
    return web.json_response(issue_json(state, repo, issue))


async def list_events(request: Request) -> web.Response:
    _, issue = find_issue(request)
    events = [event for event in issue.events if event.event != BODY_EDITED]
    return request.page([event_json(request.state, issue, event) for event in events])


async def list_comments(request: Request) -> web.Response:
    _, issue = find_issue(request)
    return request.page([comment_json(request.state, each) for each in issue.comments if not each.path])


async def create_comment(request: Request) -> web.Response:
    repo, issue = find_issue(request, "write")
    check_unlocked(issue)
    comment = repo.comment(issue.number, request.text("body"), author=request.state.app.login)
    return posted(request, repo, issue.number, comment)


def _find_comment(request: Request, level: str) -> tuple[Repository, Issue | Pull, Comment]:
    repo, on_line = request.repo("metadata"), "/pulls/comments/" in request.http.path
    everything: list[Issue | Pull] = [*repo.issues, *repo.pulls]
    for issue in everything:
        for comment in issue.comments:
            if comment.id == int(request["id"]) and bool(comment.path) == on_line:
                request.repo("pull_requests" if isinstance(issue, Pull) else "issues", level)
                return repo, issue, comment
    raise Refusal(404, "Not Found")


async def get_comment(request: Request) -> web.Response:
    return rendered(request, comment_json(request.state, _find_comment(request, "read")[2]))


async def delete_comment(request: Request) -> web.Response:
    repo, issue, comment = _find_comment(request, "write")
    issue.comments.remove(comment)
    write = Write("comment_deletion", repo.name, request.credential, number=issue.number, id=comment.id)
    request.state.writes.append(write)
    return web.Response(status=204)


ROUTES: dict[str, Handler] = {
    f"GET {REPO}/issues": list_issues,
    f"POST {REPO}/issues": create_issue,
    f"GET {REPO}/issues/{{number}}": get_issue,
    f"PATCH {REPO}/issues/{{number}}": close_issue,
    f"GET {REPO}/issues/{{number}}/events": list_events,
    f"GET {REPO}/issues/{{number}}/comments": list_comments,
    f"POST {REPO}/issues/{{number}}/comments": create_comment,
    f"GET {REPO}/issues/comments/{{id}}": get_comment,
    f"DELETE {REPO}/issues/comments/{{id}}": delete_comment,
    f"DELETE {REPO}/pulls/comments/{{id}}": delete_comment,
}
