"""Which repository, base and branch a thread's first request means."""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from bot.config import Policy
from github_ops import BRANCH_PREFIX, InvalidName, NotInstalled, Reads, Repository

MAX_CANDIDATES = 5
_NAME = r"([A-Za-z0-9][A-Za-z0-9-]*/[A-Za-z0-9_.-]*[A-Za-z0-9_-])"
_BARE = re.compile(rf"(?<![\w./:@~-]){_NAME}(?![\w/-]|\.\w)")
_BASE = re.compile(r"(?<![\w-])base:`?([^\s`,;]*[^\s`,;.:!?)])", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    """`missing` is a repository that the request plainly named, and that the App cannot see."""

    repository: Repository | None
    base: str | None
    missing: str | None


async def find_target(text: str, channel: str, policy: Policy, reads: Reads, server_url: str) -> Target:
    """`src/app.py` looks like `owner/name` too, so only GitHub can say which is a repository."""
    host = re.escape(urlsplit(server_url).netloc)
    linked = [
        name.removesuffix(".git") for name in re.findall(rf"(?:{host}|github\.com)[/:]{_NAME}", text, re.I)
    ]
    configured = [*policy.repos, *filter(None, (entry.repo for entry in policy.channels.values()))]
    owners = {_owner(name) for name in configured}
    bare = sorted(_BARE.findall(text), key=lambda name: _owner(name) not in owners)
    base = found[1] if (found := _BASE.search(text)) else None
    missing = None
    for name in list(dict.fromkeys([*linked, *bare]))[:MAX_CANDIDATES]:
        with suppress(NotInstalled, InvalidName):
            return Target(await reads.repository(name), base, None)
        if name in linked or _owner(name) in owners:
            missing = missing or name
    if default := policy.channel_repo(channel):
        return Target(await reads.repository(default), base, missing)
    if missing:
        raise NotInstalled(missing)
    return Target(None, None, None)


def new_branch(title: str) -> str:
    words = re.findall(r"[a-z0-9]+", title.lower())
    return f"{BRANCH_PREFIX}{'-'.join([*(word[:15] for word in words[:5]), secrets.token_hex(3)])}"


def _owner(name: str) -> str:
    return name.partition("/")[0].lower()
