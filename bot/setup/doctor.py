"""Runs every check. One that fails stops only those that depend on it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from dataclasses import replace

from bot.config import Policy, Settings, load_for_network, load_policy
from bot.errors import ConfigError
from bot.setup import extensions, github, sandbox, slack, state
from bot.setup.checks import EXPLAINED, Check
from bot.setup.model import check_model
from bot.setup.registries import check_registries
from bot.setup.triggers import check_triggers
from policies import mask

CONFIGURATION = ("settings", "policy")  # the names of the checks that read only the operator's files


async def examine(*, run_setup: bool = True) -> AsyncIterator[Check]:
    """The services are checked at once, and reported in a fixed order."""
    try:
        settings = load_for_network()
    except ConfigError as error:
        yield Check("settings", "failed", str(error), "Correct that, then run `sayso doctor` again.")
        return
    problems = settings.problems()
    for problem in problems.values():
        yield Check.from_error("settings", problem, "Correct it in .env, or run `sayso init`.")
    if not problems:
        yield Check("settings", "ok", "Everything that `sayso serve` needs is set.")
    try:
        policy = load_policy(settings.config, settings)
    except ConfigError as error:
        policy = Policy()
        yield Check("policy", "failed", str(error), "Correct that. The checks below use the default policy.")
    else:
        for check in _check_policy(settings, policy):
            yield check

    def unless_wrong(prefix: str, name: str) -> list[Check]:
        wrong = [variable for variable in problems if variable.startswith(prefix)]
        return [Check(name, "skipped", f"It needs {' and '.join(wrong)}.")] if wrong else []

    async def slack_checks() -> list[Check]:
        checks = unless_wrong("SLACK_BOT", "slack token") or await slack.check_bot_token(settings)
        checks += unless_wrong("SLACK_APP", "slack events") or await slack.check_events(settings)
        return checks + (await slack.check_names(settings, policy) if checks[0].status == "ok" else [])

    async def github_checks() -> list[Check]:
        checks = unless_wrong("GITHUB_", "github app") or await github.check_app(settings)
        if checks[0].status == "ok":
            checks += await _guarded("github installations", github.check_installations(settings, policy))
            checks += [
                await github.check_repository(
                    settings, repo, policy.repo(repo).branch_prefix, attest=policy.attests(repo)
                )
                for repo in _repositories(policy)
            ]
        return checks

    async def model_checks() -> list[Check]:
        return unless_wrong("SAYSO_MODEL", "model") or await check_model(settings, policy)

    async def local_checks() -> list[Check]:
        checks = await asyncio.to_thread(state.check_files, settings)
        if checks[0].failed:
            return [*checks, Check("sandbox", "skipped", "It needs the home folder.")]
        checks += await _guarded("sandbox", sandbox.check_sandbox(settings, policy))
        return checks + sandbox.check_budget(settings, policy)

    groups = {
        "slack": slack_checks(),
        "clock": github.check_clock(settings),
        "github": github_checks(),
        "model": model_checks(),
        "skills": extensions.check_skills(policy),
        "mcp": extensions.check_mcp_servers(policy),
        "registries": check_registries(policy),
        "commit key": state.check_commit_key(settings),
        "database": state.check_database(settings),
        "triggers": check_triggers(settings, policy),
        "git": sandbox.check_git_version(),
        "home": local_checks(),
    }
    tasks = [asyncio.create_task(_guarded(name, group)) for name, group in groups.items()]
    usable = set()
    try:
        for task in tasks:
            for check in await task:
                usable |= {check.name} if check.status in ("ok", "warning") else set()
                yield _masked(check, settings)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for repo in (repo for repo in _repositories(policy) if policy.repo(repo).setup):
        name = f"setup {repo}"
        if not run_setup:
            yield Check(name, "skipped", "Left out by --skip-setup.")
        elif not usable >= {"sandbox", "git", "home", f"repository {repo}"}:
            yield Check(name, "skipped", "It needs the repository, git, the home folder and the sandbox.")
        else:
            for check in await _guarded(name, sandbox.check_setup(settings, policy, repo)):
                yield _masked(check, settings)


async def _guarded(name: str, checks: Awaitable[list[Check]]) -> list[Check]:
    try:
        return await checks
    except EXPLAINED as error:
        return [Check.from_error(name, error, "Correct that, then run `sayso doctor` again.")]
    except Exception as error:  # a surprise in one check must not hide the others
        detail = f"The check itself failed: {type(error).__name__}: {error}"
        return [Check(name, "failed", detail, "Check this part's settings. If they are right, report a bug.")]


def _masked(check: Check, settings: Settings) -> Check:
    secrets = settings.secrets()
    return replace(check, detail=mask(check.detail, secrets), fix=mask(check.fix, secrets))


def _repositories(policy: Policy) -> list[str]:
    names = [*policy.repos, *(channel.repo for channel in policy.channels.values() if channel.repo)]
    return list({name.lower(): name for name in names}.values())


def _check_policy(settings: Settings, policy: Policy) -> list[Check]:
    source = settings.config if settings.config.exists() else "There is no sayso.toml, so the default policy"
    checks = [Check("policy", "ok", f"{source} applies, with the {policy.preset} preset.")]
    if settings.config.exists() and not policy.model_fields_set:
        fix = "Fill it in, or correct SAYSO_CONFIG."
        checks = [
            Check("policy", "warning", f"{settings.config} is empty, so the default policy applies.", fix)
        ]
    for name, repo in policy.repos.items():
        listed = repo.approvers
        possible = int(not repo.second_person) if listed is None else len(set(listed))
        if possible < repo.approvals_needed and not any(each.startswith("S") for each in listed or ()):
            detail = f"Its cards need {repo.approvals_needed} approval(s), but {possible} can be given."
            fix = f'List more approvers under [repos."{name}"], unless it is meant to be read-only.'
            checks.append(Check(f"approvers {name}", "warning" if listed == () else "failed", detail, fix))
    return checks
