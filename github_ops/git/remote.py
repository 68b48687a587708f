"""Git's talk with GitHub, and what its failures mean."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from github_ops import retries
from github_ops.errors import (
    BadCredentials,
    GitHubError,
    MissingPermission,
    NotInstalled,
    RateLimited,
    Unavailable,
)
from github_ops.git.command import Finished, Git
from github_ops.tokens import PERMISSIONS, Token

_NEGOTIATION_FAILED = "push negotiation failed"


async def run(
    git: Git, token: Token, *args: str, config: Mapping[str, str] | None = None, **options: Any
) -> Finished:
    """Runs a git command that talks to GitHub. Raises if GitHub would not let it begin."""

    async def request() -> Finished:
        done = await git.run(*args, config={**(config or {}), **token.git_config()}, ok=None, **options)
        # A push goes on after a failed negotiation, whose errors say nothing about the push itself.
        done = Finished(done.code, done.stdout, token.scrub(done.stderr.rpartition(_NEGOTIATION_FAILED)[2]))
        if done.code and b"rejected]" not in done.stdout and (refused := refusal(token, done.stderr)):
            raise refused
        return done

    return await token.call(request)


async def refs(token: Token, kind: str, *patterns: str) -> dict[str, str]:
    """The ids of refs as git itself reports them, by full name. `kind` is --heads or --tags."""

    async def request() -> bytes:
        done = await run(Git(Path(os.devnull)), token, "ls-remote", kind, token.git_url, *patterns)
        if done.code:
            raise unavailable(token, done.stderr)
        return done.stdout

    listed: bytes = await retries.after_outages()(request)
    return {line[41:].decode(errors="replace"): line[:40].decode() for line in listed.splitlines()}


def refusal(token: Token, stderr: str) -> GitHubError | None:
    """The error for an HTTP answer that let git do nothing at all."""
    if re.search(r"(error:|HTTP) 429", stderr):
        return RateLimited(60)
    if re.search(r"(error:|HTTP) 401|could not read Username|Authentication failed", stderr):
        return BadCredentials(f"GitHub did not accept the token for {token.repo}. Try again for a new one.")
    if re.search(r"(error:|HTTP) 403", stderr):
        if "archived" in stderr:
            return GitHubError(f"{token.repo} is archived, so it is read-only. An admin can unarchive it.")
        return MissingPermission(token.repo, *next(iter(PERMISSIONS[token.operation].items())))
    if re.search(r"repository '.*' not found", stderr):
        return NotInstalled(token.repo)
    return None


def unavailable(token: Token, stderr: str) -> Unavailable:
    last = token.scrub(stderr).strip().rpartition("\n")[2].removeprefix("fatal: ")[:300]
    return Unavailable(f"Git could not reach {token.repo} ({last}). Check GITHUB_SERVER_URL, or try again.")
