"""Someone else's branch: whose it is, and whether a push to it could succeed."""

from dataclasses import dataclass
from urllib.parse import quote

from github_ops.app import GitHubApp
from github_ops.names import check_branch, check_object_id
from github_ops.reads import Reads
from github_ops.tokens import Operation

# The rules that no new commit pushed straight to a branch can meet.
_BARRING_RULES = {"update", "pull_request", "merge_queue", "required_status_checks", "required_deployments"}


@dataclass(frozen=True)
class Branch:
    """`author` is of its last commit: a login, or a name if GitHub knows no account for it."""

    name: str
    head: str
    author: str
    protected: bool


async def find_branch(app: GitHubApp, repo: str, name: str) -> Branch | None:
    token = await app.read_token(repo, Operation.READ_CONTENTS)
    if (item := await token.find(f"/branches/{quote(check_branch(name))}")) is None:
        return None
    commit, protected = item["commit"], item["protected"]
    author = (commit.get("author") or {}).get("login") or (commit["commit"].get("author") or {}).get("name")
    # Any ruleset makes a branch `protected`, even one that only forbids force-pushes.
    if protected and not item.get("protection", {}).get("enabled", True):
        protected = bool(_BARRING_RULES & await Reads(app).branch_rules(repo, name))
    return Branch(item["name"], check_object_id(commit["sha"]), author or "ghost", protected)
