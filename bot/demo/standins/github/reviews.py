"""REST routes for a pull request's files, and for reviews of them."""

import re
from typing import Any

from aiohttp import web

from bot.demo.standins.github.images import rendered
from bot.demo.standins.github.issues import check_unlocked, posted
from bot.demo.standins.github.pulls import find_pull
from bot.demo.standins.github.records import Pull, Refusal, Review, Write, invalid
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.state import REPO, Handler, Request, State

STATUSES = {"A": "added", "D": "removed", "R": "renamed"}
VERDICTS = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


def review_json(state: State, pull: Pull, review: Review) -> dict[str, Any]:
    url = f"{pull.url}#pullrequestreview-{review.id}"
    return {
        "id": review.id,
        "node_id": f"PRR_{review.id}",
        "user": state.add_user(review.author),
        "state": review.state,
        "body": review.body,
        "commit_id": review.commit,
        "submitted_at": review.submitted_at,
        "author_association": "NONE" if review.author == state.app.login else "MEMBER",
        "html_url": url,
        "pull_request_url": pull.url,
        "_links": {"html": {"href": url}, "pull_request": {"href": pull.url}},
    }


async def changed_files(repo: Repository, pull: Pull, commit: str) -> list[dict[str, Any]]:
    """A binary file has no `patch`."""
    span, files = f"{pull.base_sha}...{commit}", []
    fields = iter((await repo.git("diff", "-M", "-z", "--name-status", span)).split("\0")[:-1])
    for status in fields:
        paths = [next(fields) for _ in range(2 if status[0] == "R" else 1)]
        text = await repo.git("--literal-pathspecs", "diff", "-M", span, "--", *paths)
        patch = text[text.index("\n@@") + 1 :] if "\n@@" in text else ""
        added, removed = (sum(line[:1] == sign for line in patch.split("\n")) for sign in "+-")
        file = {"sha": None, "filename": paths[-1], "status": STATUSES.get(status[0], "modified")}
        counts = {"additions": added, "deletions": removed, "changes": added + removed}
        links = dict.fromkeys(["blob_url", "raw_url", "contents_url"], pull.url)
        files.append({**file, **counts, **links, **({"patch": patch} if patch else {})})
    return files


def _is_in_one_hunk(patch: str, first: int, last: int) -> bool:
    hunks = re.findall(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", patch, re.MULTILINE)
    return any(int(start) <= first <= last < int(start) + int(size or 1) for start, size in hunks)


def _unprocessable(reason: str) -> Refusal:
    refusal = Refusal(422, "Unprocessable Entity")
    refusal.body["errors"] = [reason]
    return refusal


async def list_files(request: Request) -> web.Response:
    repo, pull = find_pull(request)
    return request.page(await changed_files(repo, pull, pull.head_sha))


async def list_commits(request: Request) -> web.Response:
    """GitHub finds a person's account by their address, and often finds none. It lists 250."""
    repo, pull = find_pull(request)
    fields = "%x01".join(("%H", "%P", "%an", "%ae", "%cn", "%ce", "%B"))
    log = await repo.git("log", "-z", "--reverse", f"--format={fields}", f"{pull.base_sha}..{pull.head_sha}")

    def account(email: str) -> dict[str, Any] | None:
        local, _, domain = email.lower().partition("@")
        return request.state.users.get(local.rpartition("+")[2]) if "noreply" in domain else None

    commits = []
    for record in filter(None, log.split("\0")):
        sha, parents, author, author_email, committer, committer_email, message = record.split("\1", 6)
        written = {
            "author": {"name": author, "email": author_email},
            "committer": {"name": committer, "email": committer_email},
            "message": message.rstrip("\n"),
        }
        accounts = {"author": account(author_email), "committer": account(committer_email)}
        commits.append(
            {"sha": sha, "commit": written, "parents": [{"sha": p} for p in parents.split()]} | accounts
        )
    return request.page(commits[:250])


async def list_reviews(request: Request) -> web.Response:
    _, pull = find_pull(request)
    return request.page([review_json(request.state, pull, review) for review in pull.reviews])


async def get_review(request: Request) -> web.Response:
    _, pull = find_pull(request)
    for review in pull.reviews:
        if review.id == int(request["id"]):
            return rendered(request, review_json(request.state, pull, review))
    raise Refusal(404, "Not Found")


async def create_review(request: Request) -> web.Response:
    """All or nothing: one comment outside the diff refuses the whole review."""
    (repo, pull), state = find_pull(request, "write"), request.state
    check_unlocked(pull)
    commit, comments = request.body.get("commit_id", pull.head_sha), request.body.get("comments", [])
    if not await repo.head(commit) or not await repo.is_ancestor(commit, pull.head_sha):
        raise _unprocessable("The commitOID is not part of the pull request")
    patches = {file["filename"]: file.get("patch", "") for file in await changed_files(repo, pull, commit)}
    for each in comments:
        if each["path"] not in patches:
            raise _unprocessable("Path could not be resolved")
        if each.get("start_line", 0) >= each["line"]:
            raise _unprocessable("Start line must precede the end line")
        if not _is_in_one_hunk(patches[each["path"]], each.get("start_line", each["line"]), each["line"]):
            raise _unprocessable("Line could not be resolved")
    verdict = VERDICTS.get(request.body.get("event", ""), "PENDING")
    review = repo.review(pull.number, request.text("body"), author=state.app.login, state=verdict)
    review.commit = commit
    for each in comments:
        comment = repo.comment(
            pull.number, each["body"], author=state.app.login, path=each["path"], line=each["line"]
        )
        comment.review, comment.start_line = review.id, each.get("start_line")
    answer = review_json(state, pull, review)
    state.writes.append(
        Write(
            "review", repo.name, request.credential, number=pull.number, id=review.id, url=answer["html_url"]
        )
    )
    return web.json_response(answer)


async def reply(request: Request) -> web.Response:
    """GitHub wraps each reply in an empty review."""
    (repo, pull), author = find_pull(request, "write"), request.state.app.login
    check_unlocked(pull)
    parent = next((each for each in pull.comments if each.path and each.id == int(request["id"])), None)
    if parent is None:
        raise Refusal(404, "Parent comment not found")
    if parent.in_reply_to:
        raise invalid("PullRequestReviewComment", field="in_reply_to", code="invalid")
    body = request.text("body")
    comment = repo.comment(
        pull.number, body, author=author, path=parent.path, line=parent.line, in_reply_to=parent.id
    )
    comment.review = repo.review(pull.number, author=author, state="COMMENTED").id
    return posted(request, repo, pull.number, comment)


ROUTES: dict[str, Handler] = {
    f"GET {REPO}/pulls/{{number}}/commits": list_commits,
    f"GET {REPO}/pulls/{{number}}/files": list_files,
    f"GET {REPO}/pulls/{{number}}/reviews": list_reviews,
    f"POST {REPO}/pulls/{{number}}/reviews": create_review,
    f"GET {REPO}/pulls/{{number}}/reviews/{{id}}": get_review,
    f"POST {REPO}/pulls/{{number}}/comments/{{id}}/replies": reply,
}
