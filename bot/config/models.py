"""The models that the settings and the `[agent]` table describe."""

from typing import Any

from agent.models import LiteLLMModel, model_named
from bot.config.policy import Policy
from bot.config.settings import Settings

LONGEST_WAIT_BEFORE_FALLBACK = 15.0


def first_model(settings: Settings, policy: Policy, **overrides: Any) -> LiteLLMModel:
    agent = policy.agent
    options = _shared(policy) | agent.model_dump(include={"context_window", "base_model", "price"})
    if agent.fallback_model:
        options["max_retry_wait"] = LONGEST_WAIT_BEFORE_FALLBACK
    return model_named(settings.model, **options | overrides)


def fallback_model(policy: Policy, **overrides: Any) -> LiteLLMModel | None:
    """It has litellm's price and context window, and goes without an option that it does not take."""
    name = policy.agent.fallback_model
    return model_named(name, drop_params=True, **_shared(policy) | overrides) if name else None


def _shared(policy: Policy) -> dict[str, Any]:
    agent = policy.agent
    timeout = {"timeout": agent.timeout.total_seconds()}
    return timeout | agent.model_dump(include={"reasoning_effort", "max_output_tokens"})
