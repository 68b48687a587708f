"""The GitHub stand-in's server."""

import json
import tempfile
from contextlib import AsyncExitStack
from email.utils import formatdate
from functools import partial
from pathlib import Path
from typing import Any, Self

from aiohttp import web
from aiohttp.typedefs import Handler as WebHandler

from bot.demo.standins.clock import Clock
from bot.demo.standins.faults import Call, Fault, Faults
from bot.demo.standins.github import (
    branches,
    checks,
    edits,
    graphql,
    images,
    issues,
    pulls,
    rest,
    reviews,
    rulesets,
    workflow_runs,
)
from bot.demo.standins.github.app import Token, credential_in
from bot.demo.standins.github.browser import Browser
from bot.demo.standins.github.delays import Delays
from bot.demo.standins.github.git import Files, git
from bot.demo.standins.github.rate_limit import RateLimit
from bot.demo.standins.github.records import Refusal
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.smart_http import git_refusal, install_hook, serve_git
from bot.demo.standins.github.state import Handler, Request, State
from bot.demo.standins.loopback import serving

GIT_ROUTES = {"info/refs": "git refs", "git-upload-pack": "git fetch", "git-receive-pack": "git push"}
PATTERNS = {"{ref}": "{ref:.+}", "{id}": r"{id:\d+}", "{number}": r"{number:\d+}"}


class GitHubStandin(State):
    """GitHub on loopback, with one App. `enterprise` puts REST under /api/v3.

    `awkward` makes it as slow as GitHub can be to learn of new tokens and pushes: see `delays`.

    async with GitHubStandin() as github:
        repo = await github.add_repository("acme/app", {"README.md": "Hello"})
        repo.set_access("octo-dev", "write")
        ...  # point a client at github.environment
        assert [write.kind for write in github.writes] == ["push", "pull_request"]
        assert all(token.revoked for token in github.tokens)
    """

    def __init__(
        self,
        *,
        faults: Faults | None = None,
        clock: Clock | None = None,
        private_key: str | None = None,
        enterprise: bool = False,
        awkward: bool = False,
    ) -> None:
        super().__init__(clock or Clock(), private_key)
        if awkward:
            self.delays = Delays(token_calls=1, branch_calls=1)
        self.faults = faults or Faults()
        self.browser = Browser(self)
        self.rate_limit = RateLimit(self.clock)
        self.longest_replies: dict[str, str] = {}
        """The fullest JSON that each route has answered, to check against GitHub's description of it."""
        self.client_url: str | None = None
        """Where a browser that follows a link to a pull request is sent, with the link's `path`."""
        self._former_names: dict[str, Repository] = {}
        self._prefix = "/api/v3" if enterprise else ""
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._root = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="github-standin-")))
        install_hook(self._root)
        storage = web.Application()
        storage.router.add_get("/{key}", self._serve_log)
        self.storage_url = await self._stack.enter_async_context(serving(storage))
        self.server_url = await self._stack.enter_async_context(serving(self._application()))
        return self

    async def __aexit__(self, *_: object) -> None:
        self.faults.clear()
        await self._stack.aclose()

    @property
    def api_url(self) -> str:
        return self.server_url + self._prefix

    @property
    def environment(self) -> dict[str, str]:
        """The settings that point the bot here."""
        return {
            "GITHUB_APP_ID": str(self.app.id),
            "GITHUB_APP_PRIVATE_KEY": self.app.private_key,
            "GITHUB_API_URL": self.api_url,
            "GITHUB_SERVER_URL": self.server_url,
        }

    @property
    def tokens(self) -> list[Token]:
        """The ledger of every installation token ever minted."""
        return self.app.tokens

    def expire_tokens(self) -> None:
        """As if an hour had passed for the tokens minted so far, without upsetting the App's JWTs."""
        for token in self.tokens:
            token.expires_at = self.clock.now()

    async def add_repository(
        self,
        name: str,
        files: Files | Path | None = None,
        *,
        default_branch: str = "main",
        installed: bool = True,
    ) -> Repository:
        """Make `owner/name` from files or a copy of a folder. With neither it has no commits."""
        path, url = self._root / f"{next(self.ids)}.git", f"{self.server_url}/{name}"
        await git(
            self._root, "init", "--bare", "--template=", f"--initial-branch={default_branch}", path.name
        )
        repo = Repository(name, path, url, default_branch, self.clock, self.ids)
        repo.installed = installed
        if isinstance(files, Path):
            await repo.copy_folder(files.resolve())
        elif files:
            await repo.commit(files, message="First commit")
        self.repositories[name.lower()] = repo
        return repo

    def rename(self, repo: Repository, name: str) -> None:
        """Its tokens go on working, and its old name redirects until another repository takes it."""
        for token in self.tokens:
            token.repositories = [name if each == repo.name else each for each in token.repositories]
        self._former_names[repo.name.lower()] = self.repositories.pop(repo.name.lower())
        repo.name, repo.url = name, f"{self.server_url}/{name}"
        repo.owner, _, repo.short_name = name.partition("/")
        self.repositories[name.lower()] = repo

    @web.middleware
    async def _redirect(self, request: web.Request, handler: WebHandler) -> web.StreamResponse:
        name = f"{request.match_info.get('owner')}/{request.match_info.get('repo')}"
        if name.lower() in self.repositories or not (repo := self._former_names.get(name.lower())):
            return await handler(request)
        moved = web.HTTPMovedPermanently if request.method == "GET" else web.HTTPTemporaryRedirect
        raise moved(request.path_qs.replace(name, repo.name, 1))

    def _application(self) -> web.Application:
        app = web.Application(client_max_size=2**31, middlewares=[self._redirect])
        api = rest.ROUTES | pulls.ROUTES | checks.ROUTES | rulesets.ROUTES | self.browser.api_routes()
        api |= issues.ROUTES | reviews.ROUTES | edits.ROUTES | workflow_runs.ROUTES | branches.ROUTES
        pages = self.browser.web_routes() | images.ROUTES
        queries = (self._prefix.removesuffix("/v3"), graphql.ROUTES)
        for prefix, routes in ((self._prefix, api), queries, ("", pages)):
            for route, handler in routes.items():
                method, path = route.split()
                for name, pattern in PATTERNS.items():
                    path = path.replace(name, pattern)
                app.router.add_route(method, prefix + path, partial(self._serve_rest, route, handler))
        app.router.add_route(
            "*", f"/{{owner}}/{{repo}}.git/{{service:{'|'.join(GIT_ROUTES)}}}", self._serve_git
        )
        app.router.add_get(r"/{owner}/{repo}/{kind:pull|issues}/{number:\d+}", self._serve_pull_page)
        app.router.add_route("*", "/{path:.*}", partial(self._serve_rest, "unknown route", _not_found))
        app.on_response_prepare.append(self._date)
        return app

    async def _date(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers["Date"] = formatdate(self.clock.now(), usegmt=True)

    async def _serve_rest(self, route: str, handler: Handler, http: web.Request) -> web.StreamResponse:
        body: Any = dict(await http.post())
        try:
            body = body or json.loads(await http.read() or "{}") or {}
        except ValueError:
            body = None
        if not isinstance(body, dict):
            return web.json_response({"message": "Problems parsing JSON"}, status=400)
        if early := self._too_early(http, "rest"):
            return web.json_response(early.body, status=early.status)

        async def effect() -> web.Response:
            try:
                response = await handler(Request(self, http, body))
            except Refusal as refusal:
                return web.json_response(refusal.body, status=refusal.status)
            if response.content_type == "application/json":
                self.longest_replies[route] = max(
                    self.longest_replies.get(route, ""), response.text or "", key=len
                )
            return response

        call = Call("github", route, {**http.match_info, **http.query, **body})
        return await self.faults.serve(http, call, partial(self.rate_limit.serve, http, effect), _injected)

    async def _serve_git(self, http: web.Request) -> web.StreamResponse:
        body = await http.read()
        if early := self._too_early(http, "git"):
            return git_refusal(early)
        effect = partial(serve_git, Request(self, http, {}), self._root, body)
        if body == b"0000":  # git's probe before a large request is not the push itself
            return await effect()
        call = Call("github", GIT_ROUTES[http.match_info["service"]], {**http.match_info, **http.query})
        return await self.faults.serve(http, call, effect, _injected)

    def _too_early(self, http: web.Request, service: str) -> Refusal | None:
        """Asked before the fault injector, so that a planted fault meets the call that has the effect."""
        token = self.app.minted(credential_in(http.headers.get("Authorization", "")))
        return self.delays.refusal_of(token, service)

    async def _serve_pull_page(self, http: web.Request) -> web.Response:
        raise web.HTTPFound(f"{self.client_url}?path={http.path}") if self.client_url else web.HTTPNotFound()

    async def _serve_log(self, http: web.Request) -> web.Response:
        log, expires_at = self.log_links.get(http.match_info["key"], ("", 0))
        if "Authorization" in http.headers or expires_at < self.clock.now():
            return web.Response(status=403, text="Server failed to authenticate the request.")
        return web.Response(text=log)


async def _not_found(_: Request) -> web.Response:
    raise Refusal(404, "Not Found")


def _injected(fault: Fault) -> web.Response:
    usual = "Server Error" if fault.retry_after is None else "You have exceeded a secondary rate limit."
    return web.json_response({"message": fault.error or usual}, status=fault.status)
