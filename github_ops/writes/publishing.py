"""Pushing a branch, and opening its pull request."""

import re

from github_ops import retries
from github_ops.api import Rejected
from github_ops.errors import (
    BranchMoved,
    GitError,
    GitHubError,
    NoSuchBase,
    ProtectedBranch,
    PullRequestExists,
    RefsUnreadable,
    Refused,
    RulesetViolation,
    SecretDetected,
    SignatureRequired,
    Unavailable,
    Uncertain,
    WorkflowsRefused,
)
from github_ops.git import remote
from github_ops.git.history import History
from github_ops.git.staging import Staging
from github_ops.names import BRANCH_PREFIX, check_branch, check_object_id
from github_ops.records import PullRequest
from github_ops.tokens import Token
from github_ops.writes.request import send

# Without it, git leaves out only what it can reach from the tips that GitHub lists. Once the base has moved,
# it has none of those, and would send the whole history.
_NEGOTIATE = {"push.negotiate": "true"}


async def push(
    token: Token,
    staging: Staging,
    *,
    branch: str,
    old: str | None,
    new: str,
    prefix: str = BRANCH_PREFIX,
    builds_on_a_tip: bool = False,
) -> None:
    """Moves a branch named `prefix`... forward from `old` (None: creates it) to `new`, or finds it there.

    `builds_on_a_tip` saves two requests, if all parents of `new` are the present heads of branches.
    """
    ref = f"refs/heads/{_own(branch, prefix)}"
    check_object_id(new)
    # A lease alone would let git overwrite the expected head with a commit that does not contain it.
    if old and not await History(staging).is_ancestor(check_object_id(old), new):
        raise Refused(f"Pushing {new[:7]} would drop commits from `{branch}`. Merge the branch in first.")
    if branch == (token.default_branch or (await token.get())["default_branch"]):
        raise Refused(f"`{branch}` is the default branch of {token.repo}, and Sayso never pushes to that.")
    try:
        done = await remote.run(
            staging.git,
            token,
            *("push", "--porcelain", f"--force-with-lease={ref}:{old or ''}", token.git_url, f"{new}:{ref}"),
            config=None if builds_on_a_tip else _NEGOTIATE,
        )
    except GitError as error:
        raise Uncertain(f"The push may have happened: look before repeating it. {error}") from None
    if done.code:
        raise _push_failure(token, branch, done.stdout.decode(errors="replace"), done.stderr)


async def open_pull_request(
    token: Token,
    *,
    branch: str,
    base: str,
    title: str,
    body: str,
    draft: bool = False,
    prefix: str = BRANCH_PREFIX,
) -> PullRequest:
    """Raises `PullRequestExists` if the branch has an open one, which `Reads.find_pull_request` gives."""
    head = _own(branch, prefix)
    request = {"head": head, "base": check_branch(base), "title": title, "body": body, "draft": draft}
    # The push came just before the token, so the REST API has as long to learn of the one as of the other.
    while_new = retries.until(token.young_until, _misses_the_push, token.before_retry)
    try:
        return PullRequest.parse(await while_new(send, token, "POST", "/pulls", request))
    except Rejected as error:
        raise _pull_request_failure(token.repo, branch, base, error) from None


def _own(branch: str, prefix: str) -> str:
    if not check_branch(branch).startswith(prefix):
        raise Refused(f"Sayso writes only to branches named {prefix}..., and `{branch}` is not one.")
    return branch


def _misses_the_push(error: BaseException) -> bool:
    return isinstance(error, Rejected) and bool(re.search("head is invalid|No commits between", error.detail))


def _pull_request_failure(repo: str, branch: str, base: str, error: Rejected) -> GitHubError:
    if "already exists" in error.detail:
        return PullRequestExists(f"`{branch}` has an open pull request already. Push to it instead.")
    if "not all refs are readable" in error.detail:
        return RefsUnreadable(
            f"GitHub opens a pull request on {repo} only for a token that can read its branches."
        )
    if "No commits between" in error.detail:
        return Refused(f"`{base}` holds all of `{branch}` already, so there is no pull request to open.")
    if "base is invalid" in error.detail:
        return NoSuchBase(repo, base)
    if "head is invalid" in error.detail:
        return BranchMoved(f"`{branch}` is not on GitHub. Publish again to push it first.")
    if "draft" in error.detail.lower():
        return Refused(f"{repo} does not support draft pull requests. Turn the draft setting off.")
    return error


def _push_failure(token: Token, branch: str, stdout: str, stderr: str) -> GitHubError:
    verdict = re.search(r"^!\t\S+\t(\[(?:remote )?rejected\].*)", stdout, re.MULTILINE)
    if verdict:
        lines = (
            line.removeprefix("remote:").strip() for line in stderr.splitlines() if line[:7] == "remote:"
        )
        return _rejection(token.repo, branch, " ".join(filter(None, [*lines, verdict[1]])))
    # Git says this of its first request, which only lists the branches.
    if "unable to access" in stderr and "RPC failed" not in stderr:
        return remote.unavailable(token, stderr)
    return Uncertain("GitHub's answer to the push was lost. It may have happened: look before repeating it.")


def _rejection(repo: str, branch: str, said: str) -> GitHubError:
    lowered, quoted = said.lower(), f"GitHub said: {said[:600]}"
    if "workflow can be created or updated due to timeout" in lowered:
        return Unavailable(f"GitHub's check of the workflow files timed out. Try again. {quoted}")
    if re.search(r"directory file conflict|exists; cannot create", lowered):
        return Refused(
            f"A branch of {repo} is named like a folder of `{branch}`, and git cannot have both. Rename that "
            f"branch, or set another `branch_prefix` for the repository. {quoted}"
        )
    if "to create or update workflow" in lowered:
        return WorkflowsRefused(repo)
    if re.search(r"push protection|contain secrets", lowered):
        return SecretDetected(
            f"GitHub's push protection found a secret in the commits. Take it out and publish again. {quoted}"
        )
    if re.search(r"verified signatures|must be signed", lowered):
        return SignatureRequired(
            f"{repo} takes only commits with a verified signature. The operator can give Sayso an SSH "
            "signing key, registered on the committer's GitHub account."
        )
    if "gh013" in lowered:
        return RulesetViolation(
            f"A ruleset of {repo} forbids this push to `{branch}`. An admin can exempt the App or "
            f"its branches under Settings > Rules, or the operator can set another `branch_prefix`. {quoted}"
        )
    if "gh006" in lowered or "protected branch" in lowered:
        return ProtectedBranch(
            f"`{branch}` is a protected branch of {repo}. An admin can leave Sayso's branches out of the "
            f"rule under Settings > Branches. {quoted}"
        )
    if re.search(r"stale info|fetch first|non-fast-forward|but expected|already exists", lowered):
        return BranchMoved(
            f"Someone changed `{branch}` after this push was prepared, so nothing was pushed. "
            "Publish again to include their commits."
        )
    return Refused(f"GitHub refused the push to `{branch}`. {quoted}")
