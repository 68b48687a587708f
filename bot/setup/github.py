"""Checks of the GitHub App, of each repository, and of the clock that the App's tokens depend on."""

import time
from contextlib import aclosing
from email.utils import parsedate_to_datetime

import aiohttp

from agent.proxies import EnvironmentProxy
from bot.config import Policy, Settings
from bot.setup import permissions
from bot.setup.checks import Check
from github_ops.app import GitHubApp, Installation
from github_ops.errors import EmptyRepository, GitHubError
from github_ops.names import BRANCH_PREFIX
from github_ops.onboarding import DeviceFlow
from github_ops.reads import Reads
from github_ops.rules import IntendedPush, obstacles
from github_ops.tokens import OPTIONAL, Operation, lacking

MAX_CLOCK_SKEW = 30  # GitHub refuses the App's signature from about 60
_GRANT = "Grant that under Permissions in the App's settings; each account must then accept the change."


async def check_app(settings: Settings) -> list[Check]:
    try:
        async with aclosing(settings.github_app()) as app:
            me = await app.identity()
    except GitHubError as error:
        return [Check.from_error("github app", error, "Check GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY.")]
    identity, name = Check("github app", "ok", f"Signed in as {me.login}."), "github permissions"
    if missing := permissions.missing(me.permissions):
        return [identity, Check(name, "failed", f"The App lacks {missing}.", _GRANT)]
    if spare := permissions.unused(me.permissions):
        detail = f"The App has more than Sayso uses: {spare}."
        checks = [identity, Check(name, "warning", detail, "Remove that under Permissions in its settings.")]
    else:
        checks = [identity, Check(name, "ok", "It has what Sayso needs.")]
    if gains := "; ".join(permissions.gains(me.permissions, OPTIONAL)):
        name, detail = "github optional permissions", f"Sayso works as it is, but {gains}."
        is_lacking = permissions.gains(me.permissions, permissions.RECOMMENDED)
        checks.append(Check(name, "warning", detail, _GRANT) if is_lacking else Check(name, "ok", detail))
    return checks


async def check_installations(settings: Settings, policy: Policy) -> list[Check]:
    async with aclosing(settings.github_app()) as app:
        installations = [each for each in await app.installations() if not each.suspended]
        return [await _installed(app, installations), *await _linking(app, policy)]


async def _installed(app: GitHubApp, installations: list[Installation]) -> Check:
    me, name = await app.identity(), "github installations"
    if not installations:
        fix = f"Install it at {me.url}/installations/new."
        return Check(name, "failed", "The App is installed nowhere.", fix)
    if behind := [each.account for each in installations if each.permissions != me.permissions]:
        detail = f"The App's present permissions are not yet accepted on {', '.join(behind)}."
        return Check(name, "warning", detail, "An owner can accept them under Settings > GitHub Apps.")
    return Check(name, "ok", f"Installed on {', '.join(each.account for each in installations)}.")


async def _linking(app: GitHubApp, policy: Policy) -> list[Check]:
    me, name = await app.identity(), "github linking"
    if not policy.users:
        try:
            await DeviceFlow(app).start()  # the code is shown to nobody, and expires
        except GitHubError:
            fix = "Tick Enable Device Flow in the App's settings, or list people under [users]."
            return [Check(name, "failed", "Nobody can link a GitHub account.", fix)]
    if me.owner_is_person:
        return [Check(name, "warning", me.who_can_link, "List everyone else under [users].")]
    return [] if policy.users else [Check(name, "ok", f"{me.who_can_link} List others under [users].")]


async def check_repository(
    settings: Settings, repo: str, prefix: str = BRANCH_PREFIX, *, attest: bool = False
) -> Check:
    name, signed = f"repository {repo}", bool(settings.commit_signing_key)
    try:
        async with aclosing(settings.github_app()) as app:
            reads = Reads(app)
            granted = (await app.installation(repo)).permissions
            if missing := permissions.missing(granted):
                return Check(name, "failed", f"The App's installation lacks {missing}.", _GRANT)
            if attest and lacking(granted, Operation.ATTEST):
                return Check(
                    name, "failed", "`attest` is on, but the installation lacks checks: write.", _GRANT
                )
            found = await reads.repository(repo)
            app.renamed = {repo.lower(): found.name}
            if await reads.branch_head(repo, found.default_branch) is None:
                raise EmptyRepository(repo)
            first, later = [
                await obstacles(app, IntendedPush(repo, f"{prefix}doctor", found.default_branch, new, signed))
                for new in (True, False)
            ]
    except GitHubError as error:
        return Check.from_error(name, error, "Check the repository's name in sayso.toml.")
    if found.archived:
        return Check(name, "failed", "It is archived, so nothing can be pushed.", "Unarchive it on GitHub.")
    if blocking := next((each for each in first if each.stops == "push" and each.certain), None):
        return Check(name, "failed", blocking.cause, blocking.fix)
    if found.name.lower() != repo.lower():
        detail = f"It was renamed to {found.name}. Its rules still apply."
        return Check(name, "warning", detail, f"Write {found.name} in sayso.toml.")
    if doubts := [*first, *later]:
        return Check(name, "warning", doubts[0].cause, doubts[0].fix)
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
