"""GitHub for a bot: narrow tokens, reads, and git on the host. No policy, no Slack.

    app = GitHubApp(app_id, private_key)
    pull = await Reads(app).find_pull_request("acme/app", "sayso/fix")

Whatever changes GitHub is in `github_ops.writes`, which must be imported by name.
"""

from github_ops.app import AppIdentity, GitHubApp, Installation
from github_ops.errors import (
    BadBundle,
    BadCredentials,
    BranchMoved,
    EmptyRepository,
    GitError,
    GitHubError,
    HistoryLost,
    InvalidName,
    LinkFailed,
    MissingPermission,
    NoSuchBase,
    NotFound,
    NotInstalled,
    ProtectedBranch,
    PullRequestExists,
    RateLimited,
    RefsUnreadable,
    Refused,
    RulesetViolation,
    SecretDetected,
    SignatureRequired,
    TooLarge,
    Unavailable,
    Uncertain,
)
from github_ops.git.bundles import BundleLimits
from github_ops.git.command import check_git
from github_ops.git.diffs import AddedLine, Changes, FileChange
from github_ops.git.history import CommitSummary, History, Person
from github_ops.git.mirror import Mirror
from github_ops.git.repositories import Repositories
from github_ops.git.staging import Staging
from github_ops.names import BRANCH_PREFIX
from github_ops.onboarding import Account, CreatedApp, DeviceCode, DeviceFlow, Pending, convert_manifest
from github_ops.read_tokens import ReadToken
from github_ops.reads import Reads
from github_ops.records import (
    Access,
    Activity,
    Checks,
    Comment,
    FailedCheck,
    Feedback,
    Issue,
    PullRequest,
    Repository,
)
from github_ops.tokens import OPTIONAL, PERMISSIONS, Operation, Token

__all__ = [
    "BRANCH_PREFIX",
    "OPTIONAL",
    "PERMISSIONS",
    "Access",
    "Account",
    "Activity",
    "AddedLine",
    "AppIdentity",
    "BadBundle",
    "BadCredentials",
    "BranchMoved",
    "BundleLimits",
    "Changes",
    "Checks",
    "Comment",
    "CommitSummary",
    "CreatedApp",
    "DeviceCode",
    "DeviceFlow",
    "EmptyRepository",
    "FailedCheck",
    "Feedback",
    "FileChange",
    "GitError",
    "GitHubApp",
    "GitHubError",
    "History",
    "HistoryLost",
    "Installation",
    "InvalidName",
    "Issue",
    "LinkFailed",
    "Mirror",
    "MissingPermission",
    "NoSuchBase",
    "NotFound",
    "NotInstalled",
    "Operation",
    "Pending",
    "Person",
    "ProtectedBranch",
    "PullRequest",
    "PullRequestExists",
    "RateLimited",
    "ReadToken",
    "Reads",
    "RefsUnreadable",
    "Refused",
    "Repositories",
    "Repository",
    "RulesetViolation",
    "SecretDetected",
    "SignatureRequired",
    "Staging",
    "Token",
    "TooLarge",
    "Unavailable",
    "Uncertain",
    "check_git",
    "convert_manifest",
]
