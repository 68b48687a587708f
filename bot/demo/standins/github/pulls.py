"""REST routes for opening and reading pull requests."""

from typing import Any

from aiohttp import web

from bot.demo.standins.github.images import rendered
from bot.demo.standins.github.records import Comment, Pull, Refusal, Write, invalid
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.rest import repo_json
from bot.demo.standins.github.state import REPO, Handler, Request, State


def pull_json(state: State, repo: Repository, pull: Pull) -> dict[str, Any]:
    def side(branch: str, sha: str, fork: str | None = None) -> dict[str, Any]:
        name = fork or repo.name
        source = repo_json(state, repo) | {"full_name": name, "fork": bool(fork)}
        return {"ref": branch, "sha": sha, "label": f"{name.partition('/')[0]}:{branch}", "repo": source}

    return {
        "node_id": f"PR_{repo.id}_{pull.number}",
        "locked": pull.locked,
        "labels": [label_json(repo, name) for name in pull.labels],
        "requested_reviewers": [state.add_user(name) for name in pull.reviewers if "/" not in name],
        "requested_teams": [team_json(name) for name in pull.reviewers if "/" in name],
        "number": pull.number,
        "html_url": pull.url,
        "state": pull.state,
        "draft": pull.draft,
        "title": pull.title,
        "body": pull.body or None,
        "user": state.add_user(pull.author),
        "head": side(pull.head, pull.head_sha, pull.fork),
        "base": side(pull.base, pull.base_sha),
        "created_at": pull.created_at,
        "updated_at": pull.updated_at,
        "closed_at": pull.closed_at,
        "merged_at": pull.closed_at if pull.merged else None,
        "merge_commit_sha": pull.merge_sha,
    }


def label_json(repo: Repository, name: str) -> dict[str, Any]:
    names = {"id": 1, "node_id": f"LA_{name}", "url": f"{repo.url}/labels/{name}", "name": name}
    return names | {"color": "ededed", "default": False} | dict.fromkeys(["description"])


def team_json(name: str) -> dict[str, Any]:
    slug, url = name.partition("/")[2], f"https://github.invalid/teams/{name}"
    names = {"id": 1, "node_id": f"T_{name}", "name": slug, "slug": slug, "type": "organization"}
    links = dict.fromkeys(["url", "html_url", "members_url", "repositories_url"], url)
    return names | links | {"description": None, "permission": "pull", "parent": None}


def comment_json(state: State, comment: Comment) -> dict[str, Any]:
    answer = {
        "id": comment.id,
        "user": state.add_user(comment.author),
        "body": comment.body,
        "html_url": comment.url,
        "created_at": comment.created_at,
        "updated_at": comment.created_at,
        "author_association": "NONE" if comment.author == state.app.login else "MEMBER",
    }
    if comment.path:
        hunk = f"@@ -{comment.line},1 +{comment.line},1 @@"
        answer |= {"path": comment.path, "line": comment.line, "original_line": comment.line}
        answer |= {"diff_hunk": hunk, "pull_request_review_id": comment.review}
    if comment.in_reply_to:
        answer["in_reply_to_id"] = comment.in_reply_to
    return answer


def find_pull(request: Request, level: str = "read") -> tuple[Repository, Pull]:
    repo = request.repo("pull_requests", level)
    try:
        return repo, repo.pull(int(request["number"]))
    except KeyError:
        raise Refusal(404, "Not Found") from None


async def create_pull(request: Request) -> web.Response:
    repo, state = request.repo("pull_requests", "write"), request.state
    if repo.hides_refs and "contents" not in request.token.permissions:
        raise invalid("PullRequest", code="custom", message="not all refs are readable")
    title, base = request.text("title", 256), request.text("base")
    head = request.text("head").removeprefix(f"{repo.owner}:")
    body = request.text("body") if request.body.get("body") else ""
    async with repo.lock:
        seen = await state.refs_seen(repo, "pulls")
        heads = {ref[11:]: sha for ref, sha in seen.items() if ref.startswith("refs/heads/")}
        for name, branch in (("base", base), ("head", head)):
            if branch not in heads:
                raise invalid("PullRequest", field=name, code="invalid")
        if any((pull.head, pull.base, pull.state) == (head, base, "open") for pull in repo.pulls):
            message = f"A pull request already exists for {repo.owner}:{head}."
            raise invalid("PullRequest", code="custom", message=message)
        if await repo.is_ancestor(heads[head], heads[base]):
            raise invalid("PullRequest", code="custom", message=f"No commits between {base} and {head}")
        heads = await repo.branches()
        pull = repo.open_pull(head, base, heads, title=title, body=body, author=state.app.login)
    pull.draft = bool(request.body.get("draft"))
    state.writes.append(
        Write("pull_request", repo.name, request.credential, number=pull.number, url=pull.url)
    )
    return web.json_response({**pull_json(state, repo, pull), "merged": False, "mergeable": None}, status=201)


async def list_pulls(request: Request) -> web.Response:
    repo, query = request.repo("pull_requests"), request.http.query
    # GitHub ignores a head filter that lacks its owner.
    owner, _, head = query.get("head", "").partition(":")
    pulls = [
        pull_json(request.state, repo, pull)
        for pull in repo.pulls
        if query.get("state", "open") in ("all", pull.state)
        and (not head or (owner.lower(), head) == ((pull.fork or repo.name).split("/")[0].lower(), pull.head))
        and query.get("base", pull.base) == pull.base
    ]
    if query.get("sort") == "updated":
        pulls.sort(key=lambda pull: pull["updated_at"])
    return request.page(pulls if query.get("direction") == "asc" else pulls[::-1])


async def get_pull(request: Request) -> web.Response:
    repo, pull = find_pull(request)
    mergeable = None if pull.closed_at else await repo.mergeable(pull.number)
    mergeable_state = {None: "unknown", True: "clean", False: "dirty"}[mergeable]
    detail = {"merged": pull.merged, "mergeable": mergeable, "mergeable_state": mergeable_state}
    return rendered(request, pull_json(request.state, repo, pull) | detail)


async def list_review_comments(request: Request) -> web.Response:
    _, pull = find_pull(request)
    return request.page([comment_json(request.state, each) for each in pull.comments if each.path])


async def get_review_comment(request: Request) -> web.Response:
    for pull in request.repo("pull_requests").pulls:
        for comment in pull.comments:
            if comment.path and comment.id == int(request["id"]):
                return rendered(request, comment_json(request.state, comment))
    raise Refusal(404, "Not Found")


ROUTES: dict[str, Handler] = {
    f"POST {REPO}/pulls": create_pull,
    f"GET {REPO}/pulls": list_pulls,
    f"GET {REPO}/pulls/{{number}}": get_pull,
    f"GET {REPO}/pulls/{{number}}/comments": list_review_comments,
    f"GET {REPO}/pulls/comments/{{id}}": get_review_comment,
}
