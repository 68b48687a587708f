"""Who wrote, pushed and approved a pull request, read with any token. Logins are in lower case."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from github_ops.api import Api
from github_ops.check_runs import CheckRun, check_runs
from github_ops.errors import NotFound, Refused, Unavailable

MAX_COMMITS = 250  # GitHub lists no more of a pull request's


@dataclass(frozen=True)
class PullCommit:
    """`signatories` are the logins of its author and committer, as far as GitHub or their addresses say."""

    sha: str
    message: str
    signatories: frozenset[str]


@dataclass(frozen=True)
class PullHistory:
    """`pushers` says who moved the branch to a commit. It is empty for a fork."""

    number: int
    repository: str
    author: str
    head: str
    commits: tuple[PullCommit, ...]
    pushers: Mapping[str, str]


@dataclass(frozen=True)
class PullReader:
    api: Api
    token: str
    repo: str

    async def history(self, number: int) -> PullHistory:
        path = f"/repos/{self.repo}/pulls/{number:d}"
        pull = await self.api.get(path, self.token)
        commits = tuple([_commit(item) async for item in self.api.pages(f"{path}/commits", self.token)])
        if pull.get("commits", len(commits)) > MAX_COMMITS:
            raise Refused(f"GitHub lists only {MAX_COMMITS} commits of a pull request. Split #{number}.")
        head, repository = pull["head"], pull["base"]["repo"]["full_name"]
        if head["sha"] not in {commit.sha for commit in commits}:
            raise Unavailable(f"GitHub's list of the commits of #{number} lacks its head. Try again.")
        is_fork = (head.get("repo") or {}).get("full_name") != repository
        pushers = {} if is_fork else await self._pushers(head["ref"])
        return PullHistory(number, repository, _login(pull["user"]), head["sha"], commits, pushers)

    async def check_runs(self, commit: str, name: str) -> list[CheckRun]:
        return await check_runs(self.api, self.token, self.repo, commit, name)

    async def approvals(self, number: int) -> dict[str, str]:
        """The people whose latest verdict is an approval, and the commit that each approved."""
        verdicts = {
            _login(review["user"]): review
            async for review in self.api.pages(f"/repos/{self.repo}/pulls/{number:d}/reviews", self.token)
            if review["state"] in ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
        }
        return {
            login: review["commit_id"]
            for login, review in verdicts.items()
            if review["state"] == "APPROVED" and login and not login.endswith("[bot]")
        }

    async def may_write(self, login: str) -> bool:
        with suppress(NotFound):
            answer = await self.api.get(
                f"/repos/{self.repo}/collaborators/{quote(login)}/permission", self.token
            )
            return answer["permission"] in ("write", "admin")
        return False

    async def is_named(self, name: str, full_name: str) -> bool:
        """Whether `name` is the repository `full_name`, or was before a rename or transfer."""
        if name.lower() == full_name.lower():
            return True
        with suppress(NotFound, Refused):
            return bool((await self.api.get(f"/repos/{quote(name)}", self.token))["full_name"] == full_name)
        return False

    async def _pushers(self, branch: str) -> dict[str, str]:
        """Who first pushed each head that the branch has had."""
        with suppress(NotFound):  # an older Enterprise Server
            moves = self.api.pages(f"/repos/{self.repo}/activity", self.token, ref=f"refs/heads/{branch}")
            return {move["after"]: _login(move["actor"]) async for move in moves}
        return {}


def _commit(item: Mapping[str, Any]) -> PullCommit:
    logins = set()
    for role in ("author", "committer"):
        written = item["commit"].get(role) or {}
        address = re.fullmatch(r"(?:\d+\+)?(.+)@users\.noreply\..+", written.get("email", ""))
        name = written.get("name", "")
        logins |= {
            _login(item.get(role)),
            address[1] if address else "",
            name if name.endswith("[bot]") else "",
        }
    return PullCommit(
        item["sha"], item["commit"]["message"], frozenset(login.lower() for login in logins if login)
    )


def _login(user: Mapping[str, Any] | None) -> str:
    return str((user or {}).get("login", "")).lower()
