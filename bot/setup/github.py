"""Checks of the GitHub App, of each repository, and of the clock that the App's tokens depend on."""

import time
from collections.abc import Mapping
from contextlib import aclosing
from email.utils import parsedate_to_datetime

import aiohttp

from agent.proxies import EnvironmentProxy
from bot.config import Policy, Settings
from bot.setup.checks import Check
from github_ops.errors import EmptyRepository, GitHubError
from github_ops.onboarding import DeviceFlow
from github_ops.reads import Reads
from github_ops.tokens import PERMISSIONS, Operation

MAX_CLOCK_SKEW = 30  # GitHub refuses the App's signature from about 60
_GRANT = "Grant that under Permissions in the App's settings; each account must then accept the change."


def least_permissions() -> dict[str, str]:
    """What the bot's operations need. Editing workflows is left for the operator to grant."""
    needed: dict[str, str] = {}
    for operation, permissions in PERMISSIONS.items():
        if operation is not Operation.PUSH_WORKFLOWS:
            needed |= {name: level for name, level in permissions.items() if needed.get(name) != "write"}
    return needed


def _missing(granted: Mapping[str, str]) -> str:
    needed = least_permissions().items()
    return ", ".join(
        f"{name}: {level}"
        for name, level in needed
        if name != "metadata" and granted.get(name) not in (level, "write", "admin")
    )


async def check_app(settings: Settings) -> list[Check]:
    try:
        async with aclosing(settings.github_app()) as app:
            me = await app.identity()
    except GitHubError as error:
        return [Check.from_error("github app", error, "Check GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY.")]
    identity, name = Check("github app", "ok", f"Signed in as {me.login}."), "github permissions"
    if missing := _missing(me.permissions):
        return [identity, Check(name, "failed", f"The App lacks {missing}.", _GRANT)]
    allowed = least_permissions() | {"workflows": "write"}
    if spare := [f"{each}: {level}" for each, level in me.permissions.items() if allowed.get(each) != level]:
        detail = f"The App has more than Sayso uses: {', '.join(spare)}."
        return [identity, Check(name, "warning", detail, "Remove that under Permissions in its settings.")]
    workflows = "may" if "workflows" in me.permissions else "may not"
    return [identity, Check(name, "ok", f"It has what Sayso uses, and {workflows} change workflow files.")]


async def check_installations(settings: Settings, policy: Policy) -> list[Check]:
    async with aclosing(settings.github_app()) as app:
        if accounts := [each.account for each in await app.installations() if not each.suspended]:
            checks = [Check("github installations", "ok", f"Installed on {', '.join(accounts)}.")]
        else:
            fix = f"Install it at {(await app.identity()).url}/installations/new."
            checks = [Check("github installations", "failed", "The App is installed nowhere.", fix)]
        if not policy.users:
            try:
                await DeviceFlow(app).start()  # the code is shown to nobody, and expires
            except GitHubError:
                fix = "Tick Enable Device Flow in the App's settings, or list people under [users]."
                checks.append(Check("github linking", "failed", "Nobody can link a GitHub account.", fix))
            else:
                checks.append(Check("github linking", "ok", "People can link their GitHub accounts."))
    return checks


async def check_repository(settings: Settings, repo: str) -> Check:
    name = f"repository {repo}"
    try:
        async with aclosing(settings.github_app()) as app:
            reads = Reads(app)
            if missing := _missing((await app.installation(repo)).permissions):
                return Check(name, "failed", f"The App's installation lacks {missing}.", _GRANT)
            found = await reads.repository(repo)
            if await reads.branch_head(repo, found.default_branch) is None:
                raise EmptyRepository(repo)
            rules = await reads.branch_rules(repo, "sayso/doctor")
    except GitHubError as error:
        return Check.from_error(name, error, "Check the repository's name in sayso.toml.")
    if found.archived:
        return Check(name, "failed", "It is archived, so nothing can be pushed.", "Unarchive it on GitHub.")
    if "required_signatures" in rules and not settings.commit_signing_key:
        fix = "Set SAYSO_COMMIT_SIGNING_KEY to an SSH key that GitHub knows as a signing key."
        return Check(name, "failed", "It takes only signed commits.", fix)
    if blocking := sorted(rules & {"creation", "update", "pull_request"}):
        detail = f"A ruleset restricts sayso/ branches ({', '.join(blocking)})."
        return Check(name, "warning", detail, "Exclude sayso/** from it, unless the App may bypass it.")
    return Check(name, "ok", f"The App can work on it. Its default branch is {found.default_branch}.")


async def check_clock(settings: Settings) -> list[Check]:
    try:
        async with (
            aiohttp.ClientSession(
                middlewares=[EnvironmentProxy()], timeout=aiohttp.ClientTimeout(total=15)
            ) as session,
            session.head(f"{settings.github_api_url}/") as response,
        ):
            skew = time.time() - parsedate_to_datetime(response.headers["Date"]).timestamp()
    except (aiohttp.ClientError, TimeoutError, KeyError, ValueError):
        return [Check("clock", "skipped", "GitHub did not tell the time.")]
    if abs(skew) > MAX_CLOCK_SKEW:
        detail = f"This machine is {abs(skew):.0f} s {'ahead of' if skew > 0 else 'behind'} GitHub."
        return [Check("clock", "failed", detail, "Turn on time sync: `timedatectl set-ntp true`.")]
    return [Check("clock", "ok", f"Within {MAX_CLOCK_SKEW} s of GitHub's.")]
