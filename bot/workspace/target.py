"""Which repository, base and branch a thread's first request means."""

import re
import secrets
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from urllib.parse import urlsplit

from bot.chat.markup import clip
from bot.config import Policy
from bot.errors import SaysoError
from github_ops import GitHubApp, InvalidName, NotInstalled, Reads, Repository

MAX_LOOK_UPS = 5
TITLE_LENGTH = 72
_NAME = r"[A-Za-z0-9][A-Za-z0-9-]*+/[A-Za-z0-9_.-]*[A-Za-z0-9_-]"
_BARE = rf"(?:(?<![\w./:@~-])|(?<=\brepo:))(?P<bare>{_NAME})(?![\w/-]|\.\w)"
_BASE = re.compile(r"""(?<![\w-])base:[`"'“‘]?([^\s`"'”’,;]*[^\s`"'”’,;.:!?)*])[`"'”’]?""", re.I)
_FILE = re.compile(r"\.(?!git$)[A-Za-z]\w{0,4}$")
# These begin the addresses of GitHub's own pages.
_NOT_OWNERS = frozenset(
    {"advisories", "apps", "enterprises", "features", "marketplace", "notifications", "orgs"}
    | {"organizations", "settings", "sponsors", "topics", "user-attachments", "users"}
)


@dataclass(frozen=True)
class Named:
    """Something that may be a repository. A link to a page `within` one may be only a reference."""

    name: str
    linked: bool = False
    within: bool = False

    def is_meant(self, owners: Collection[str]) -> bool:
        """Whether it is plainly a repository. `src/app.py` and `and/or` have the same shape."""
        return self.linked or (_owner(self.name) in owners and not _FILE.search(self.name))


@dataclass(frozen=True)
class Target:
    """`missing` is a repository that the request plainly named, and that the App cannot see."""

    repository: Repository | None
    base: str | None
    missing: str | None


@dataclass(frozen=True)
class Targets:
    policy: Policy
    app: GitHubApp
    reads: Reads

    async def find(self, requests: Sequence[str], channel: str) -> Target:
        """The first of `requests` that names a repository decides, so "try again" can follow a refusal."""
        base: str | None = None
        missing: Named | None = None
        for text in requests:
            base = base or named_base(text)
            found = await self._look_up(text)
            if isinstance(found, Repository):
                return Target(found, base, None)
            if missing := found:
                break
        if default := self.policy.channel_repo(channel):
            if missing and self._looks_mistyped(missing):
                raise SaysoError(
                    f"{NotInstalled(missing.name)} Did you mean this channel's {default}? "
                    "Mention me with the right name, and I will start on your request."
                )
            return Target(await self.reads.repository(default), base, missing.name if missing else None)
        if missing and not missing.within:
            raise NotInstalled(missing.name)
        return Target(None, None, missing.name if missing else None)

    @property
    def _known(self) -> list[str]:
        channels = filter(None, (entry.repo for entry in self.policy.channels.values()))
        return [name.lower() for name in (*self.policy.repos, *channels)]

    def _is_close(self, named: Named) -> bool:
        return bool(get_close_matches(named.name.lower(), self._known, cutoff=0.85))

    def _looks_mistyped(self, missing: Named) -> bool:
        """A link to a stranger's repository is only a reference."""
        return (
            not missing.linked or _owner(missing.name) in map(_owner, self._known) or self._is_close(missing)
        )

    async def _look_up(self, text: str) -> Repository | Named | None:
        """The first repository that the App can see, or else the first that was plainly meant."""
        names = named_repositories(text, self.app.server_url)
        owners = {*map(_owner, self._known), *(_owner(each.name) for each in names if self._is_close(each))}
        if not all(named.linked or _owner(named.name) in owners for named in names):
            owners |= {installation.account.lower() for installation in await self.app.installations()}
        possible = [named for named in names if _owner(named.name) in owners or named.linked]
        possible.sort(key=lambda named: not named.is_meant(owners))
        for named in possible[:MAX_LOOK_UPS]:
            with suppress(NotInstalled, InvalidName):
                return await self.reads.repository(named.name)
        return next((named for named in possible if named.is_meant(owners)), None)


def named_repositories(text: str, server_url: str) -> list[Named]:
    """In the order in which they are written, each once."""
    host = re.escape(urlsplit(server_url).netloc)
    link = rf"(?<![\w.-])(?:www\.)?(?:{host}|github\.com)[/:](?P<linked>{_NAME})(?P<within>/\w)?"
    found: dict[str, Named] = {}
    for match in re.finditer(f"{link}|{_BARE}", _BASE.sub("", text), re.I):
        name = (match["linked"] or match["bare"]).removesuffix(".git")
        if _owner(name) not in _NOT_OWNERS:
            found.setdefault(name.lower(), Named(name, bool(match["linked"]), bool(match["within"])))
    return list(found.values())


def named_base(text: str) -> str | None:
    return found[1] if (found := _BASE.search(text)) else None


def title_of(request: str, repo: str | None) -> str:
    """Its first line that says more than where to work."""
    name = rf"\S*?(?<![\w-]){re.escape(repo or '')}(?:\.git)?"
    where = rf"^(?:(?:in|on|for) |repo: )?{name}[/`*]?[:,]?(?: |$)"
    for line in _BASE.sub("", request).splitlines():
        line = " ".join(line[: 10 * TITLE_LENGTH].split())
        title = re.sub(where, "", line, flags=re.I).lstrip(" :,") if repo else line
        if title.strip(" `"):
            return clip(title, TITLE_LENGTH)
    return ""


def new_branch(title: str, prefix: str) -> str:
    plain = unicodedata.normalize("NFKD", re.sub(r"\w+://\S+", "", title)).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", plain.lower())
    return f"{prefix}{'-'.join([*(word[:15] for word in words[:5]), secrets.token_hex(3)])}"


def _owner(name: str) -> str:
    return name.partition("/")[0].lower()
