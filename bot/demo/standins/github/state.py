"""Everything that the stand-in's routes share."""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from bot.demo.standins.clock import Clock
from bot.demo.standins.github.app import App, Token, covers, credential_in
from bot.demo.standins.github.delays import Delays
from bot.demo.standins.github.records import Activity, Refusal, Write
from bot.demo.standins.github.repository import Repository


class State:
    def __init__(self, clock: Clock, private_key: str | None) -> None:
        self.clock = clock
        self.app = App(clock, private_key)
        self.server_url = ""
        self.storage_url = ""
        self.repositories: dict[str, Repository] = {}
        """By full name in lower case."""
        self.users: dict[str, dict[str, Any]] = {}
        self.writes: list[Write] = []
        """The ledger: every change that the App made, in order."""
        self.signing_keys: list[str] = []
        """SSH public keys whose signatures count as verified."""
        self.delays = Delays()
        self.max_page_size = 100
        self.log_links: dict[str, tuple[str, float]] = {}
        self.images: dict[str, bytes] = {}
        """What people pasted into issues and comments, by id."""
        self.ids = itertools.count(1001)

    def add_user(self, login: str) -> dict[str, Any]:
        kind = "Bot" if login.endswith("[bot]") else "User"
        if login.lower() not in self.users:
            self.users[login.lower()] = {"login": login, "id": next(self.ids), "type": kind}
        return self.users[login.lower()]

    def add_image(self, data: bytes) -> str:
        """Returns the address to write in a body. Only the signed one in `body_html` can be downloaded."""
        key = str(next(self.ids))
        self.images[key] = data
        return f"{self.server_url}/user-attachments/assets/{key}"

    def user(self, login: str) -> dict[str, Any]:
        """An account that exists: added by name, given a role somewhere, or the App's own."""
        key = login.lower()
        has_role = any(key in repo.roles for repo in self.repositories.values())
        if key in self.users or has_role or key == self.app.login:
            return self.add_user(login)
        raise Refusal(404, f"{login} is not a user")

    def installed(self, installation: int | None = None) -> list[Repository]:
        """An owner's installation has that owner's id."""
        repos = [repo for repo in self.repositories.values() if repo.installed]
        return [repo for repo in repos if installation in (None, self.add_user(repo.owner)["id"])]

    async def refs_seen(self, repo: Repository, route: str) -> dict[str, str]:
        """The refs as a REST route sees them, which may be from before the App's last push."""
        refs = await repo.refs()
        if (push := repo.activity[-1] if repo.activity else None) and push.actor == self.app.login:
            refs.pop(push.ref, None)
            if head := self.delays.head_seen(route, push):
                refs[push.ref] = head
        return refs

    def note_push(self, repo: Repository, move: Activity, token: Token) -> None:
        forced = move.activity_type == "force_push"
        self.writes.append(Write("push", repo.name, token.value, move.ref, move.before, move.after, forced))


@dataclass(frozen=True)
class Request:
    """One call, with the checks that a route begins with."""

    state: State
    http: web.Request
    body: dict[str, Any]

    def __getitem__(self, name: str) -> str:
        return self.http.match_info[name]

    @property
    def credential(self) -> str:
        return credential_in(self.http.headers.get("Authorization", ""))

    @property
    def token(self) -> Token:
        return self.state.app.token(self.credential)

    def as_app(self) -> App:
        self.state.app.verify(self.credential)
        return self.state.app

    def installed_repo(self) -> Repository:
        repo = self.state.repositories.get(f"{self['owner']}/{self['repo']}".lower())
        if repo is None or not repo.installed:
            raise Refusal(404, "Not Found")
        return repo

    def repo(self, permission: str, level: str = "read") -> Repository:
        token, repo = self.token, self.installed_repo()
        if repo.name not in token.repositories:
            raise Refusal(404, "Not Found")
        if not (
            covers(token.permissions, permission, level)
            and covers(self.state.app.permissions, permission, level)
        ):
            raise Refusal(403, "Resource not accessible by integration")
        if level == "write" and repo.archived:
            raise Refusal(403, "Repository was archived so is read-only.")
        return repo

    def text(self, name: str, limit: int = 65536) -> str:
        value = self.body.get(name)
        if not isinstance(value, str) or not value.strip():
            raise Refusal(422, f'Invalid request.\n\n"{name}" wasn\'t supplied.')
        if len(value) > limit:
            raise Refusal(422, "Validation Failed", field=name, code="too_long")
        return value

    def page(
        self,
        items: Sequence[Any],
        under: str | None = None,
        *,
        cursor: bool = False,
        beside: dict[str, Any] | None = None,
    ) -> web.Response:
        """One page of a list, by page number or by cursor, with a Link to the next."""
        query = self.http.query
        try:
            size = max(1, min(int(query.get("per_page", 30)), self.state.max_page_size))
            start = int(query.get("after", 0)) if cursor else (max(1, int(query.get("page", 1))) - 1) * size
        except ValueError:
            raise Refusal(422, "Invalid paging parameter") from None
        chosen = list(items[start : start + size])
        response = web.json_response(
            {"total_count": len(items), under: chosen, **(beside or {})} if under else chosen
        )
        if start + size < len(items):
            following = {"after": start + size} if cursor else {"page": start // size + 2}
            response.headers["Link"] = f'<{self.http.url.update_query(following)}>; rel="next"'
        return response


Handler = Callable[[Request], Awaitable[web.Response]]
REPO = "/repos/{owner}/{repo}"
