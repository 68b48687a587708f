"""The files of submodules, for reading and building. Changes to them are never saved or published."""

import posixpath
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from bot.errors import SaysoError
from bot.workspace.checkout.refusals import listed
from bot.workspace.checkout.worktree import Worktree
from github_ops import (
    GitHubApp,
    GitHubError,
    NotInstalled,
    Operation,
    RateLimited,
    Staging,
    Token,
    Unavailable,
)
from github_ops.git import remote
from github_ops.git.diffs import readable

MOST = 30
DEEPEST = 3
_SCP_STYLE = re.compile(r"(?:[^/@]+@)?([^/:]+):(?!//)(.*)")

RequireAccess = Callable[[str], Awaitable[object]]
"""Raises `SaysoError` or `GitHubError` unless the person may read the repository that it is given."""


@dataclass(frozen=True)
class Submodule:
    """`repo` is None unless it is on this GitHub. `problem` says why its folder is empty, if it is."""

    path: str
    repo: str | None
    problem: str | None = None


@dataclass(frozen=True)
class _Link:
    path: str
    commit: str
    url: str | None
    skipped: bool


@dataclass(frozen=True)
class Submodules:
    app: GitHubApp
    staging_of: Callable[[str], Staging]
    worktree: Worktree
    require_access: RequireAccess

    async def check_out(self, repo: str, tree: str) -> list[Submodule]:
        done: list[Submodule] = []
        waiting = [(repo, "", link, 1) for link in await _links(self.staging_of(repo), tree)]
        while waiting:
            parent, folder, link, depth = waiting.pop(0)
            path, name = folder + link.path, repository_at(link.url or "", parent, self.app.server_url)
            try:
                if len(done) >= MOST or depth > DEEPEST:
                    raise SaysoError(f"At most {MOST} submodules are checked out, {DEEPEST} levels deep.")
                inner = await self._check_out(link, name, path)
            except (Unavailable, RateLimited):
                raise  # or the folder would stay empty after the outage, in cached environments too
            except (SaysoError, GitHubError) as error:
                done.append(Submodule(path, name, str(error)))
            else:
                done.append(Submodule(path, name))
                waiting += [(name or "", f"{path}/", each, depth + 1) for each in inner]
        return done

    async def _check_out(self, link: _Link, repo: str | None, path: str) -> list[_Link]:
        if link.url is None or link.skipped:
            raise SaysoError("The repository's .gitmodules lacks it, or says `update = none`.")
        if repo is None:
            raise SaysoError(f"It is not a repository on {self.app.server_url}, where Sayso can fetch.")
        token, staging = await self._token(repo), self.staging_of(repo)
        await staging.open()
        await staging.mirror.fetch(token, link.commit)
        tree = await staging.tree_of(link.commit)
        await self.worktree.put_submodule(path, staging, tree)
        return await _links(staging, tree)

    async def _token(self, repo: str) -> Token:
        try:
            token = await self.app.read_token(repo, Operation.READ_CONTENTS)
        except NotInstalled as not_installed:
            anonymous = self.app.anonymous(repo)
            try:  # asked each time, because the mirror may be from when the repository was open to the App
                await remote.refs(anonymous, "--heads", "HEAD")
            except (Unavailable, RateLimited):
                raise
            except GitHubError:
                raise not_installed from None
            return anonymous
        await self.require_access(repo)
        return token


def explain(submodules: list[Submodule]) -> str:
    """What the model needs to know of them."""
    lines = [
        f"The submodule {listed([s.path])} is an empty folder. {s.problem}" for s in submodules if s.problem
    ]
    if present := [each.path for each in submodules if not each.problem]:
        lines.append(f"Submodules, whose files you can read but not publish changes to: {listed(present)}.")
    return "\n".join(lines[-MOST:])


def repository_at(url: str, parent: str, server_url: str) -> str | None:
    """owner/name, if a submodule's address in the repository `parent` leads to this GitHub."""
    server = urlsplit(server_url)
    if url.startswith(("./", "../")):
        host, path = server.hostname, posixpath.normpath(f"/{parent}/{url}")
    elif short := _SCP_STYLE.fullmatch(url):
        host, path = short[1].lower(), short[2]
    else:
        try:
            host, path = urlsplit(url).hostname, urlsplit(url).path
        except ValueError:
            return None
    name = path.strip("/").removesuffix(".git")
    return name if (host or "").removeprefix("www.") == server.hostname and name.count("/") == 1 else None


async def _links(staging: Staging, tree: str) -> list[_Link]:
    config = await staging.git.run("config", "-z", "--list", f"--blob={tree}:.gitmodules", ok=None)
    if not config.stdout:
        return []
    settings = dict(readable(entry).partition("\n")[::2] for entry in config.stdout.split(b"\0"))
    sections = {value.strip("/"): key[:-4] for key, value in settings.items() if key.endswith(".path")}
    links = []
    for entry in (await staging.git.run("ls-tree", "-r", "-d", "-z", tree)).stdout.split(b"\0"):
        if entry.startswith(b"160000 commit "):
            path, commit = readable(entry[55:]), entry[14:54].decode()
            url, update = (settings.get(f"{sections.get(path)}{name}") for name in ("url", "update"))
            links.append(_Link(path, commit, url, update == "none"))
    return links
