"""Models for the library's tests: the real client, pointed at the stand-in."""

import pytest

from agent.models import LiteLLMModel

PROFILE_ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"
# Each way that a request can travel: a name, the API base's path, and options.
ROUTES = {
    "openai": ("openai/gpt-4o", "/v1", {}),
    "anthropic": ("anthropic/claude-sonnet-5-5", "", {}),
    "responses": ("openai/gpt-6.1-sol", "/v1", {}),
    "gemini": ("gemini/gemini-3.8-flash", "/gemini/v1beta", {}),
    "gemini-openai": ("openai/gemini-3.8-flash", "/gemini/v1beta/openai", {}),
    "bedrock": ("bedrock/global.anthropic.claude-sonnet-5-5", "/bedrock", {}),
    "bedrock-arn": (f"bedrock/{PROFILE_ARN}", "/bedrock", {"base_model": "anthropic/claude-sonnet-5-5"}),
    "azure": ("azure/team-deployment", "/azure", {"base_model": "azure/gpt-6.1-sol"}),
    "azure-chat": ("azure/team-deployment", "/azure", {"base_model": "azure/gpt-5.2"}),
    "azure-claude": ("azure_ai/team-deployment", "/azure/anthropic", {"base_model": "claude-sonnet-5-5"}),
    "openrouter": ("openrouter/anthropic/claude-sonnet-5.5", "/openrouter/api/v1", {}),
    "deepseek": ("deepseek/deepseek-v4-pro", "/deepseek", {}),
    "mistral": ("mistral/mistral-medium-latest", "/mistral/v1", {}),
    "ollama": ("ollama_chat/qwen3-coder", "/ollama", {}),
}


def routes(*, but=()):
    """Runs a test on each route. Only the commonest three are in the default run."""
    common = ("openai", "anthropic", "responses")
    chosen = [route for route in ROUTES if route not in but]
    return pytest.mark.parametrize(
        "route", [pytest.param(r, marks=() if r in common else pytest.mark.thorough) for r in chosen]
    )


def model_at(standin, route="openai", **options):
    name, path, preset = ROUTES[route]
    defaults = {
        "name": name,
        "api_base": standin.url + path,
        "api_key": standin.api_key,
        "retry_delay": 0.001,
    }
    return LiteLLMModel(**defaults | preset | options)
