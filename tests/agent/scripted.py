"""Models for the library's tests: the real client, pointed at the stand-in."""

from agent.models import LiteLLMModel

# Each way that a request can travel: a name, the API base's path, and options.
ROUTES = {
    "openai": ("openai/gpt-4o", "/v1", {}),
    "openai-via-litellm": ("openai/gpt-4o", "/v1", {"seed": 1}),
    "anthropic": ("anthropic/claude-sonnet-4-5", "", {}),
}


def model_at(standin, route="openai", **options):
    name, path, preset = ROUTES[route]
    defaults = {
        "name": name,
        "api_base": standin.url + path,
        "api_key": standin.api_key,
        "retry_delay": 0.001,
    }
    return LiteLLMModel(**defaults | preset | options)
