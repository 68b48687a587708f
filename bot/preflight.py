"""What must work for the bot to start. Each failure names the setting and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    with _blaming(f"SAYSO_SANDBOX={settings.sandbox}"):
        # Beside the real ones, so that it tries their disk, and a crash leaves nothing elsewhere.
        sandbox = make_sandbox(settings.sandbox, settings.home / "workspaces" / "sayso-check", policy)
        if settings.sandbox in LOCAL:
            try:
                await sandbox.start()
            finally:
                await sandbox.destroy()


def take_cgroups(settings: Settings) -> Cgroups | None:
    if settings.sandbox != "bubblewrap":
        return None
    cgroups = Cgroups.take_delegated()
    log.info(
        "each sandbox has a budget", memory="enforced by a cgroup" if cgroups else "watched", disk="watched"
    )
    return cgroups


def configured_model(settings: Settings, policy: Policy) -> Model:
    """Costs nothing: the model's library is not imported until `warm_model`."""
    with _blaming(f"SAYSO_MODEL={settings.model}"):
        first = first_model(settings, policy)
    with _blaming(f"agent.fallback_model={policy.agent.fallback_model}"):
        fallback = fallback_model(policy)
    return FallbackModel(first, fallback) if fallback else first


async def warm_model(model: Model, setting: str = "SAYSO_MODEL") -> None:
    """Takes seconds, so the bot accepts events meanwhile."""
    if isinstance(model, FallbackModel):
        await warm_model(model.first)
        await warm_model(model.fallback, "agent.fallback_model")
    elif isinstance(model, LiteLLMModel):
        with _blaming(f"{setting}={model.name}"):
            await model.warm()
        if (date := model.shutdown_date) and date <= datetime.now(UTC).date():
            log.warning("the model is past its shutdown date", model=model.name, date=str(date))


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        raise ConfigError(f"{setting} cannot be used. {error}") from error
