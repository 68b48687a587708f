"""What must work before the bot takes its first mention. Each failure names the setting and the fix."""

from datetime import UTC, datetime

import structlog

from agent.errors import AgentError
from agent.models import FallbackModel, LiteLLMModel, Model
from agent.sandboxes import Cgroups
from bot.config import Policy, Settings
from bot.config.models import fallback_model, first_model
from bot.errors import ConfigError
from bot.workspace.backends import LOCAL, make_sandbox
from github_ops import GitHubApp, GitHubError, RateLimited, Unavailable, check_git

log = structlog.get_logger()


async def check_github(github: GitHubApp) -> None:
    try:
        await check_git()
        await github.identity()
    except (Unavailable, RateLimited) as error:  # an outage should not keep the bot from answering
        log.warning("GitHub cannot be reached just now", cause=str(error))
    except GitHubError as error:
        raise ConfigError(str(error)) from error


async def check_sandbox(settings: Settings, policy: Policy) -> None:
    """A cloud sandbox is not started here: that would cost money, and need a receipt."""
    if settings.sandbox == "host":
        log.warning(
            "SAYSO_SANDBOX=host gives no isolation: an approved command can do all that this user can"
        )
    for registry in policy.registries.values():
        registry.resolved()  # raises if its variable is not set
    try:
        # Beside the real ones, so that it tries their disk, and a crash leaves nothing elsewhere.
        sandbox = make_sandbox(settings.sandbox, settings.home / "workspaces" / "sayso-check", policy)
        if settings.sandbox in LOCAL:
            try:
                await sandbox.start()
            finally:
                await sandbox.destroy()
    except AgentError as error:
        raise ConfigError(f"SAYSO_SANDBOX={settings.sandbox} cannot be used. {error}") from error


def take_cgroups(settings: Settings) -> Cgroups | None:
    if settings.sandbox != "bubblewrap":
        return None
    cgroups = Cgroups.take_delegated()
    log.info(
        "each sandbox has a budget", memory="enforced by a cgroup" if cgroups else "watched", disk="watched"
    )
    return cgroups


async def warm_model(settings: Settings, policy: Policy) -> Model:
    """Pays for the model library's imports now, so that the first mention does not."""
    setting = f"SAYSO_MODEL={settings.model}"
    try:
        model = await _warmed(first_model(settings, policy))
        setting = f"agent.fallback_model = {policy.agent.fallback_model}"
        fallback = fallback_model(policy)
        return FallbackModel(model, await _warmed(fallback)) if fallback else model
    except AgentError as error:
        raise ConfigError(f"{setting} cannot be used. {error}") from error


async def _warmed(model: LiteLLMModel) -> LiteLLMModel:
    await model.warm()
    if model.shutdown_date and model.shutdown_date <= datetime.now(UTC).date():
        log.warning("the model is past its shutdown date", model=model.name, date=str(model.shutdown_date))
    return model
