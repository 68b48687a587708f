"""What a repository's branches and rulesets would keep Sayso from doing, found out before anyone is asked."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

from github_ops.api import Rejected
from github_ops.app import GitHubApp
from github_ops.names import check_branch
from github_ops.tokens import Operation, Token

Rule = Mapping[str, Any]

_SIGN = "An operator can set SAYSO_COMMIT_SIGNING_KEY to an SSH key that GitHub knows as a signing key."
_RENAME = "An operator can set another `branch_prefix` for the repository."
_EXEMPT = "An admin can exempt the App or its branches under Settings > Rules."
_OPERATORS = {"starts_with": "start with", "ends_with": "end with", "contains": "contain", "regex": "match"}


@dataclass(frozen=True)
class Obstacle:
    """`certain` is false when GitHub does not say whether the App may bypass the rule."""

    stops: Literal["push", "merge"]
    cause: str
    fix: str
    certain: bool = True

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


@dataclass(frozen=True)
class IntendedPush:
    """`message` is that of the commit to be made, if there is one."""

    repo: str
    branch: str
    base: str
    creates_branch: bool
    signed: bool
    message: str | None = None


async def obstacles(app: GitHubApp, push: IntendedPush) -> list[Obstacle]:
    token = await app.read_token(push.repo, Operation.READ_CONTENTS)
    found, on_branch, on_base = await asyncio.gather(
        _blocking_branches(token, push), rules_on(token, push.branch), rules_on(token, push.base)
    )
    for rule in on_branch:
        if broken := _broken(rule, push):
            bypass = await _bypass(token, rule)
            if bypass not in ("always", "exempt"):
                found.append(Obstacle("push", *broken, certain=bypass is not None))
    if not push.signed and any(rule["type"] == "required_signatures" for rule in on_base):
        cause = f"`{push.base}` takes only signed commits, so GitHub may not let this pull request be merged."
        found.append(Obstacle("merge", cause, _SIGN))
    return found


async def rules_on(token: Token, branch: str) -> Sequence[Rule]:
    """The rules of the rulesets that apply to a branch, which need not exist."""
    path = f"/rules/branches/{quote(check_branch(branch))}"
    try:
        rules = await token.find(path, per_page=100) or []  # None: a server without rulesets
    except Rejected as error:
        if "upgrade" in error.detail.lower():  # a plan without rulesets
            return []
        raise
    return rules if len(rules) < 100 else [rule async for rule in token.pages(path)]


async def _blocking_branches(token: Token, push: IntendedPush) -> list[Obstacle]:
    """Git keeps refs as files, so a branch `sayso` leaves no room for a folder `sayso/`."""
    branch = push.branch if push.creates_branch else ""
    folders = [branch[:index] for index, character in enumerate(branch) if character == "/"]
    return [
        Obstacle(
            "push",
            f"{token.repo} has a branch named `{folder}`, so git allows no branch named `{folder}/...`.",
            f"Rename or delete that branch. {_RENAME}",
        )
        for folder in folders
        if await token.find(f"/git/ref/heads/{quote(folder)}")
    ]


def _broken(rule: Rule, push: IntendedPush) -> tuple[str, str] | None:
    """The cause and the fix, if the push would break the rule."""
    ruleset, pattern = f"A ruleset of {push.repo}", rule.get("parameters") or {}
    match rule["type"]:
        case "required_signatures" if not push.signed:
            return f"{ruleset} takes only signed commits.", _SIGN
        case "creation" if push.creates_branch:
            return f"{ruleset} forbids creating `{push.branch}`.", f"{_EXEMPT} {_RENAME}"
        case "update" | "pull_request" if not push.creates_branch:
            return f"{ruleset} forbids pushing to `{push.branch}`.", f"{_EXEMPT} {_RENAME}"
        case "branch_name_pattern" if push.creates_branch and not _fits(push.branch, pattern):
            return f"{ruleset} says that a branch's name {_demand(pattern)}, unlike `{push.branch}`.", _RENAME
        case "commit_message_pattern" if push.message and not _fits(push.message, pattern):
            return (
                f"{ruleset} says that a commit message {_demand(pattern)}.",
                "Publish with another message.",
            )
    return None


def _fits(text: str, pattern: Rule) -> bool:
    wanted = pattern["pattern"]
    try:
        match pattern["operator"]:
            case "starts_with":
                matches = text.startswith(wanted)
            case "ends_with":
                matches = text.endswith(wanted)
            case "contains":
                matches = wanted in text
            case _:
                matches = bool(re.search(wanted, text))
    except re.error:  # GitHub's syntax is RE2's. The push will tell.
        return True
    return matches != bool(pattern.get("negate"))


def _demand(pattern: Rule) -> str:
    verb = _OPERATORS.get(pattern["operator"], "match")
    return f"must {'not ' if pattern.get('negate') else ''}{verb} `{pattern['pattern']}`"


async def _bypass(token: Token, rule: Rule) -> str | None:
    ruleset = rule.get("ruleset_id") and await token.find(f"/rulesets/{rule['ruleset_id']:d}")
    return ruleset.get("current_user_can_bypass") if ruleset else None
