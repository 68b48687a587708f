"""Git's talk with GitHub, and what its failures mean."""

import re

from github_ops.errors import (
    BadCredentials,
    GitHubError,
    MissingPermission,
    NotInstalled,
    RateLimited,
    Unavailable,
)
from github_ops.git.command import Git
from github_ops.tokens import PERMISSIONS, Token


async def has_branches(git: Git, token: Token) -> bool:
    done = await git.run("ls-remote", "--heads", token.git_url, config=token.git_config(), ok=None)
    if done.code:
        raise refusal(token, done.stderr) or unavailable(token, done.stderr)
    return bool(done.stdout)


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
