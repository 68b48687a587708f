"""What can go wrong with GitHub or git. Each message names the cause and the fix, and is safe to show.

Every error but `Uncertain` means that nothing was written.
"""

import math


class GitHubError(Exception):
    """The base of every error that this package raises on purpose."""


class Uncertain(GitHubError):
    """A write was sent and no clear answer came. Look at GitHub before repeating it."""


class Unavailable(GitHubError):
    """GitHub could not be reached, or failed a read. Trying again later is safe."""


class RateLimited(GitHubError):
    """`retry_after` is in seconds."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(f"GitHub's rate limit was reached. Try again in {math.ceil(retry_after)} seconds.")
        self.retry_after = retry_after


class BadCredentials(GitHubError):
    """The App's id or key is wrong, or a token is no longer valid."""


class InvalidName(GitHubError):
    """Not a possible name for a repository, a branch, a login or a commit."""


class NotInstalled(GitHubError):
    def __init__(self, repo: str) -> None:
        super().__init__(
            f"The GitHub App is not installed on {repo}, or no repository has that name. "
            f"An owner of {repo.partition('/')[0]} can add it under Settings > GitHub Apps."
        )
        self.repo = repo


class MissingPermission(GitHubError):
    def __init__(self, repo: str, permission: str, level: str) -> None:
        reason = ", which a change under .github/workflows needs" if permission == "workflows" else ""
        super().__init__(
            f"The GitHub App lacks the `{permission}: {level}` permission on {repo}{reason}. Its owner can "
            f"add that in the App's settings, and an owner of {repo.partition('/')[0]} must then accept it."
        )
        self.permission = permission


class WorkflowsRefused(MissingPermission):
    """GitHub wants the `workflows` permission for a push."""

    def __init__(self, repo: str) -> None:
        super().__init__(repo, "workflows", "write")
        self.args = (
            "GitHub took this push for a change to a workflow. If it changes none, the base's have changed "
            f"since: publish again, which merges the base first. Otherwise: {self}",
        )


class NotFound(GitHubError):
    """The pull request, comment or other thing asked for is not there."""


class EmptyRepository(GitHubError):
    def __init__(self, repo: str) -> None:
        super().__init__(f"{repo} has no commits yet. Push a first commit, such as a README, then ask again.")


class NoSuchBase(GitHubError):
    def __init__(self, repo: str, base: str) -> None:
        super().__init__(f"{repo} has no branch named `{base}`. Name an existing branch as the base.")


class HistoryLost(GitHubError):
    """A commit that saved work builds on is neither on this machine nor on GitHub."""


class Refused(GitHubError):
    """The request was understood and turned down, by GitHub or by this package's own rules."""


class RulesetViolation(Refused):
    """A ruleset of the repository forbids the push."""


class ProtectedBranch(Refused):
    """A branch protection rule forbids the push."""


class SignatureRequired(Refused):
    """The repository takes only signed commits."""


class SecretDetected(Refused):
    """GitHub's push protection found a secret."""


class BranchMoved(Refused):
    """The branch is not at the expected commit."""


class PullRequestExists(Refused):
    """The branch already has an open pull request."""


class RefsUnreadable(Refused):
    """GitHub will open this pull request only for a token that can also read contents."""


class LinkFailed(GitHubError):
    """The device flow ended without an account."""


class GitError(GitHubError):
    """Git failed on this machine."""


class BadBundle(GitError):
    """A bundle is damaged, or holds objects that git's checks reject."""


class TooLarge(GitError):
    """Past a stated limit of size."""
