"""REST routes for the App, repositories, refs and checks."""

from dataclasses import asdict
from fnmatch import fnmatchcase
from typing import Any

from aiohttp import web

from bot.demo.standins.github.app import TOKEN_LIFE
from bot.demo.standins.github.records import Refusal
from bot.demo.standins.github.repository import ROLES, Repository
from bot.demo.standins.github.state import REPO, Handler, Request, State


def app_json(state: State) -> dict[str, Any]:
    app = state.app
    return {
        "id": app.id,
        "slug": app.slug,
        "name": app.slug,
        "client_id": app.client_id,
        "owner": {"login": app.owner, "id": 1, "type": app.owner_type},
        "permissions": app.permissions,
        "events": [],
        "html_url": f"{state.server_url}/apps/{app.slug}",
    }


def repo_json(state: State, repo: Repository) -> dict[str, Any]:
    return {
        "id": repo.id,
        "name": repo.short_name,
        "full_name": repo.name,
        "owner": state.add_user(repo.owner),
        "private": repo.private,
        "visibility": "private" if repo.private else "public",
        "archived": repo.archived,
        "default_branch": repo.default_branch,
        "html_url": repo.url,
        "clone_url": f"{repo.url}.git",
    }


def installation_json(state: State, owner: str) -> dict[str, Any]:
    account = state.add_user(owner)
    return {
        "id": account["id"],
        "account": account,
        "app_id": state.app.id,
        "app_slug": state.app.slug,
        "permissions": state.app.permissions,
        "repository_selection": "selected",
        "suspended_at": None,
        "html_url": f"{state.server_url}/settings/installations/{account['id']}",
    }


def ref_json(ref: str, sha: str) -> dict[str, Any]:
    return {"ref": ref, "object": {"type": "commit", "sha": sha}}


async def get_app(request: Request) -> web.Response:
    request.as_app()
    return web.json_response(app_json(request.state))


async def list_installations(request: Request) -> web.Response:
    request.as_app()
    owners = dict.fromkeys(repo.owner for repo in request.state.installed())
    return request.page([installation_json(request.state, owner) for owner in owners])


async def get_installation(request: Request) -> web.Response:
    request.as_app()
    return web.json_response(installation_json(request.state, request.installed_repo().owner))


async def mint_token(request: Request) -> web.Response:
    app, state = request.as_app(), request.state
    repos = state.installed(int(request["id"]))
    if not repos:
        raise Refusal(404, "Not Found")
    wanted = [str(name).lower() for name in request.body.get("repositories") or []]
    if wanted := wanted + (request.body.get("repository_ids") or []):
        known = {key: repo for repo in repos for key in (repo.short_name.lower(), repo.id)}
        if not all(key in known for key in wanted):
            message = "There is at least one repository that does not exist or is not accessible"
            raise Refusal(422, f"{message} to the parent installation.")
        repos = [known[key] for key in wanted]
    token = app.mint([repo.name for repo in repos], request.body.get("permissions"))
    answer = {
        "token": token.value,
        "expires_at": state.clock.stamp(TOKEN_LIFE),
        "permissions": token.permissions,
        "repositories": [repo_json(state, repo) for repo in repos],
    }
    return web.json_response(answer, status=201)


async def revoke_token(request: Request) -> web.Response:
    request.token.revoked = True
    return web.Response(status=204)


async def list_repositories(request: Request) -> web.Response:
    names, state = request.token.repositories, request.state
    repos = [repo_json(state, repo) for repo in state.installed() if repo.name in names]
    return request.page(repos, "repositories")


async def get_user(request: Request) -> web.Response:
    if request.credential:
        request.state.app.token(request.credential)
    return web.json_response(request.state.user(request["login"]))


async def get_repo(request: Request) -> web.Response:
    return web.json_response(repo_json(request.state, request.repo("metadata")))


async def get_permission(request: Request) -> web.Response:
    repo, user = request.repo("metadata"), request.state.user(request["login"])
    role = repo.roles.get(request["login"].lower(), "none")
    if role == "none" and not repo.private:
        role = "read"
    return web.json_response({"permission": ROLES[role], "role_name": role, "user": user})


async def get_ref(request: Request) -> web.Response:
    refs, ref = await request.state.refs_seen(request.repo("contents"), "ref"), f"refs/{request['ref']}"
    if not refs:
        raise Refusal(409, "Git Repository is empty.")
    if ref not in refs:
        raise Refusal(404, "Not Found")
    return web.json_response(ref_json(ref, refs[ref]))


async def matching_refs(request: Request) -> web.Response:
    refs, prefix = await request.repo("contents").refs(), f"refs/{request['ref']}"
    return web.json_response([ref_json(ref, sha) for ref, sha in refs.items() if ref.startswith(prefix)])


async def write_ref(request: Request) -> web.Response:
    repo, creating = request.repo("contents", "write"), request.http.method == "POST"
    ref = request.text("ref") if creating else f"refs/{request['ref']}"
    if not ref.startswith("refs/") or ref.count("/") < 2:
        raise Refusal(422, "Reference name must start with 'refs' and have at least two slashes.")
    if not (sha := await repo.head(request.text("sha"))):
        raise Refusal(422, "Object does not exist")
    async with repo.lock:
        before = (await repo.refs()).get(ref)
        if creating == bool(before):
            raise Refusal(422, "Reference already exists" if before else "Reference does not exist")
        forced = before is not None and not await repo.is_ancestor(before, sha)
        if forced and not request.body.get("force"):
            raise Refusal(422, "Update is not a fast forward")
        broken = {"creation"} if creating else {"update", "pull_request"}
        broken |= {"non_fast_forward"} if forced else set()
        if any(rule in broken and fnmatchcase(ref, f"refs/heads/{name}") for name, rule in repo.rules):
            raise Refusal(422, "Repository rule violations found")
        if before != sha:
            request.state.note_push(repo, await repo.move(ref, sha, request.state.app.login), request.token)
    return web.json_response(ref_json(ref, sha), status=201 if creating else 200)


async def list_activity(request: Request) -> web.Response:
    repo, query = request.repo("contents"), request.http.query
    moves = [
        {**asdict(move), "actor": request.state.add_user(move.actor)}
        for move in repo.activity
        if move.ref.startswith("refs/heads/")  # it tells of branches alone
        and query.get("ref", move.ref) in (move.ref, move.ref.removeprefix("refs/heads/"))
        and query.get("actor", move.actor).lower() == move.actor.lower()
        and query.get("activity_type", move.activity_type) == move.activity_type
    ]
    return request.page(moves if query.get("direction") == "asc" else moves[::-1], cursor=True)


ROUTES: dict[str, Handler] = {
    "GET /app": get_app,
    "GET /app/installations": list_installations,
    "POST /app/installations/{id}/access_tokens": mint_token,
    "DELETE /installation/token": revoke_token,
    "GET /installation/repositories": list_repositories,
    "GET /users/{login}": get_user,
    f"GET {REPO}": get_repo,
    f"GET {REPO}/installation": get_installation,
    f"GET {REPO}/collaborators/{{login}}/permission": get_permission,
    f"GET {REPO}/git/ref/{{ref}}": get_ref,
    f"GET {REPO}/git/matching-refs/{{ref}}": matching_refs,
    f"POST {REPO}/git/refs": write_ref,
    f"PATCH {REPO}/git/refs/{{ref}}": write_ref,
    f"GET {REPO}/activity": list_activity,
}
