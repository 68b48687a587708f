"""The GitHub App: who it is, where it is installed, and its short-lived tokens."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from github_ops import retries
from github_ops.api import Api, Rejected
from github_ops.errors import (
    BadCredentials,
    GitHubError,
    MissingPermission,
    NotFound,
    NotInstalled,
    Refused,
    Unavailable,
)
from github_ops.names import check_repo
from github_ops.read_tokens import Minted, ReadToken, ReadTokens
from github_ops.tokens import (
    PERMISSIONS,
    Operation,
    Token,
    is_read,
    is_token_refusal,
    lacking,
    read_permissions,
)

API_URL = "https://api.github.com"
SERVER_URL = "https://github.com"
_JWT_LIFE = 540
_JWT_REUSE = 300
_READ_REVOCATION_SECONDS = 1.0  # a shutdown waits no longer for GitHub to learn of a read token

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AppIdentity:
    id: int
    slug: str
    name: str
    client_id: str | None
    url: str
    permissions: Mapping[str, str]
    owner: str = ""
    owner_is_person: bool = False

    @property
    def who_can_link(self) -> str:
        """GitHub does not say whether an App is private, as one that `sayso init` made is."""
        people = self.owner if self.owner_is_person else f"members of {self.owner or 'its organisation'}"
        return f"While the App is private, GitHub lets only {people} link an account."

    @property
    def login(self) -> str:
        """The account that GitHub shows as the author of the App's writes."""
        return f"{self.slug}[bot]"


@dataclass(frozen=True)
class Installation:
    """`permissions` are those that the account has accepted, which may be fewer than the App asks for."""

    id: int
    account: str
    permissions: Mapping[str, str]
    all_repositories: bool
    suspended: bool

    def allows(self, operation: Operation) -> bool:
        return lacking(self.permissions, operation) is None


class GitHubApp:
    """Make one per process and event loop, and `aclose` it. `private_key` is PEM text.

    `settling_seconds` is for how long after its minting a token's refusals are retried.
    """

    def __init__(
        self,
        app_id: int | str,
        private_key: str,
        api_url: str = API_URL,
        server_url: str = SERVER_URL,
        *,
        settling_seconds: float = retries.SETTLING_SECONDS,
    ) -> None:
        self.app_id = str(app_id).strip()
        self.server_url = server_url.strip().rstrip("/")
        self._key = _parse_key(private_key)
        self.api = Api(api_url)
        self._jwt = ("", 0.0)
        self.renamed: Mapping[str, str] = {}
        """Present names, by old ones in lower case. A token for an old name is for that repository."""
        self._identity: AppIdentity | None = None
        self._installation_ids: dict[str, int] = {}
        self._revocations: set[asyncio.Task[None]] = set()
        self._settling_seconds = settling_seconds
        self._read_tokens = ReadTokens(self._mint_for_reads, self._retire)

    async def aclose(self) -> None:
        """Revokes the read tokens."""
        await self._read_tokens.revoke_all()
        await asyncio.gather(*self._revocations)
        await self.api.aclose()

    @staticmethod
    def scope(repo: str, operation: Operation) -> dict[str, Any]:
        """Exactly what `token` would ask for. Mints nothing."""
        name = check_repo(repo).partition("/")[2]
        return {"repositories": [name], "permissions": dict(PERMISSIONS[operation])}

    @asynccontextmanager
    async def token(
        self, repo: str, operation: Operation, before_retry: Callable[[], Awaitable[object]] | None = None
    ) -> AsyncIterator[Token]:
        """A new token, revoked however the block ends. Raises `NotInstalled` or `MissingPermission`.

        `before_retry` can raise to keep a request from being sent again while the token is young.
        """
        repo = self.current_name(repo)
        minting = asyncio.create_task(self._mint(repo, operation))
        try:
            # Shielded, so that a token that arrives after a cancellation is still revoked.
            minted = await asyncio.shield(minting)
            yield Token(
                *(repo, operation, self._git_url(repo), self.api, minted.secret, minted.young_until),
                before_retry=before_retry,
                default_branch=minted.default_branch,
            )
        finally:
            revocation = self._in_background(self._revoke_once_minted(repo, minting))
            if minting.done():
                await asyncio.shield(revocation)

    async def read_token(self, repo: str, operation: Operation, *, as_written: bool = False) -> ReadToken:
        """The token that all reads of `repo` share. Raises `NotInstalled` or `MissingPermission`."""
        if not is_read(operation):
            raise ValueError(f"{operation} is a write, and takes a token of its own.")
        repo = repo if as_written else self.current_name(repo)
        minted = await self._read_tokens.get(check_repo(repo), operation)
        return ReadToken(
            *(repo, operation, self._git_url(repo), self.api, minted.secret, minted.young_until),
            before_retry=partial(self._installation_for, repo, operation),  # the refusal may be for good
            permissions=minted.permissions,
            source=self._read_tokens,
        )

    def current_name(self, repo: str) -> str:
        return self.renamed.get(repo.lower(), repo)

    @asynccontextmanager
    async def metadata_token(
        self, installation: Installation, repository_ids: Sequence[int] = ()
    ) -> AsyncIterator[Token]:
        """For those repositories, or else the whole installation. It can read metadata alone."""
        only = {"repository_ids": list(repository_ids)} if repository_ids else {}
        minted = await self._request_token(installation.id, {"permissions": {"metadata": "read"}, **only})
        try:
            yield Token("", Operation.READ_METADATA, "", self.api, minted.secret, minted.young_until)
        finally:
            await self._revoke(installation.account, minted.secret, minted.young_until)

    def anonymous(self, repo: str) -> Token:
        """No credential at all, with which git can fetch a public repository."""
        return Token(repo, Operation.READ_CONTENTS, self._git_url(check_repo(repo)), self.api, "")

    async def identity(self) -> AppIdentity:
        """Asked of GitHub once, then remembered."""
        if self._identity is None:
            try:
                app = await self.api.get("/app", self._signed())
            except NotFound:
                raise BadCredentials(
                    f"{self.api.url} knows no App {self.app_id}. Check GITHUB_APP_ID and GITHUB_API_URL."
                ) from None
            self._identity = AppIdentity(
                id=app["id"],
                slug=app["slug"],
                name=app.get("name", app["slug"]),
                client_id=app.get("client_id"),
                url=app.get("html_url", ""),
                permissions=app.get("permissions", {}),
                owner=(app.get("owner") or {}).get("login", ""),
                owner_is_person=(app.get("owner") or {}).get("type") == "User",
            )
        return self._identity

    async def installations(self) -> list[Installation]:
        return [_installation(item) async for item in self.api.pages("/app/installations", self._signed())]

    async def repositories(self) -> list[str]:
        """GitHub lists them only for a token that spans an installation."""
        names = []
        for installation in await self.installations():
            if installation.suspended:
                continue
            async with self.metadata_token(installation) as token:
                listed = self.api.pages("/installation/repositories", token, "repositories")
                names += [repository["full_name"] async for repository in listed]
        return names

    async def installation(self, repo: str) -> Installation:
        """What the App has been granted on `repo`, as of now. Raises `NotInstalled`."""
        try:
            found = await self.api.get(f"/repos/{check_repo(repo)}/installation", self._signed())
        except NotFound:
            self._installation_ids.pop(repo.lower(), None)
            raise NotInstalled(repo) from None
        self._installation_ids[repo.lower()] = found["id"]
        return _installation(found)

    async def _installation_for(self, repo: str, operation: Operation) -> Installation:
        installation = await self.installation(repo)
        if installation.suspended:
            raise Refused(
                f"The GitHub App is suspended on {installation.account}. "
                "An owner can lift that under Settings > GitHub Apps."
            )
        if missing := lacking(installation.permissions, operation):
            raise MissingPermission(repo, *missing)
        return installation

    async def _mint(self, repo: str, operation: Operation) -> Minted:
        scope = self.scope(repo, operation)
        if known := self._installation_ids.get(repo.lower()):
            with suppress(NotFound, Rejected):  # reinstalled or changed: the look-up below finds out which
                return await self._request_token(known, scope)
        return await self._mint_in(await self._installation_for(repo, operation), repo, scope)

    async def _mint_for_reads(self, repo: str, operation: Operation) -> Minted:
        installation = await self._installation_for(repo, operation)
        scope = self.scope(repo, operation) | {"permissions": read_permissions(installation.permissions)}
        return await self._mint_in(installation, repo, scope)

    async def _mint_in(self, installation: Installation, repo: str, scope: Mapping[str, Any]) -> Minted:
        try:
            return await self._request_token(installation.id, scope)
        except (NotFound, Rejected) as error:
            if isinstance(error, NotFound) or "repositor" in error.detail:
                raise NotInstalled(repo) from None
            raise

    async def _request_token(self, installation: int, scope: Mapping[str, Any]) -> Minted:
        answer = await self.api.post(
            f"/app/installations/{installation}/access_tokens", self._signed(), scope
        )
        young_until = time.monotonic() + self._settling_seconds
        branch = next((repo.get("default_branch") for repo in answer.get("repositories", ())), None)
        return Minted(answer["token"], scope["permissions"], young_until, default_branch=branch)

    def _retire(self, repo: str, minted: Minted) -> None:
        deadline = min(minted.young_until, time.monotonic() + _READ_REVOCATION_SECONDS)
        self._in_background(self._revoke(repo, minted.secret, deadline))

    def _in_background(self, revocation: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(revocation)
        self._revocations.add(task)
        task.add_done_callback(self._revocations.discard)
        return task

    async def _revoke_once_minted(self, repo: str, minting: asyncio.Task[Minted]) -> None:
        await asyncio.wait([minting])
        if not minting.cancelled() and not minting.exception():
            await self._revoke(repo, minting.result().secret, minting.result().young_until)

    async def _revoke(self, repo: str, secret: str, young_until: float) -> None:
        """A 401 can mean that the token is gone already, or that it is too young to be known."""
        maybe_revoked = False

        async def request() -> None:
            nonlocal maybe_revoked
            try:
                await self.api.send("DELETE", "/installation/token", secret, Unavailable)
            except Unavailable:
                maybe_revoked = True
                raise

        while_young = retries.until(young_until, lambda error: is_token_refusal(error) and not maybe_revoked)
        try:
            await while_young(retries.after_outages().wraps(request))
        except BadCredentials:
            pass
        except GitHubError as error:
            log.warning("A token for %s could not be revoked, and expires within the hour: %s", repo, error)

    def _git_url(self, repo: str) -> str:
        return f"{self.server_url}/{repo}.git"

    def _signed(self) -> str:
        now = time.time()
        if not 0 <= now - self._jwt[1] < _JWT_REUSE:
            claims = {"iss": self.app_id, "iat": int(now) - 60, "exp": int(now) + _JWT_LIFE}
            self._jwt = (jwt.encode(claims, self._key, algorithm="RS256"), now)
        return self._jwt[0]


def _parse_key(pem: str) -> RSAPrivateKey:
    text = pem.strip("\ufeff \t\r\n").replace("\\n", "\n")
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_private_key(text.encode(), password=None), RSAPrivateKey):
            return key
    raise BadCredentials(
        "GITHUB_APP_PRIVATE_KEY is not an unencrypted RSA key in PEM form. "
        "Generate one in the App's settings on GitHub, under Private keys."
    )


def _installation(item: Mapping[str, Any]) -> Installation:
    return Installation(
        id=item["id"],
        account=(item.get("account") or {}).get("login", ""),
        permissions=item.get("permissions", {}),
        all_repositories=item.get("repository_selection") == "all",
        suspended=bool(item.get("suspended_at")),
    )
