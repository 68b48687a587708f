"""What litellm knows about a model, looked up without the network."""

import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from agent.errors import ModelRejected
from agent.models.suggested import ANTHROPIC_MODEL, OPENAI_MODEL

GUESSED_WINDOW = 100_000
OLLAMA_WINDOW = 32_768  # Ollama sets memory aside for the whole window, so a model's maximum may not fit
OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # otherwise it loads any .env that it finds
}
ASKS_ITS_SERVER = ("ollama", "ollama_chat", "huggingface", "lemonade")
REGISTERED = "sayso"  # the source of the entries that `register` adds
TAKES_CACHE_MARKS = ("anthropic", "azure_ai", "bedrock", "vertex_ai", "openrouter")


@dataclass(frozen=True)
class Profile:
    """Where a request goes, and what the model there is. `base_model` decides the second, if it is given."""

    provider: str
    model: str  # the name without the provider
    base_provider: str
    base_model: str
    context_window: int
    max_output_tokens: int | None
    takes_images: bool
    priced: bool
    shutdown_date: date | None

    def is_family(self, *names: str) -> bool:
        return any(name in self.base_model.lower() for name in names)

    @property
    def has_custom_name(self) -> bool:
        return self.base_model not in self.model

    @property
    def is_claude(self) -> bool:
        return self.base_provider == "anthropic" or self.is_family("claude")

    @property
    def may_have_responses_api(self) -> bool:
        return self.provider in ("openai", "azure")

    @property
    def marks_cache(self) -> bool:
        """Claude caches only what the request marks."""
        return self.provider == "anthropic" or (self.is_claude and self.provider in TAKES_CACHE_MARKS)


def load_litellm() -> Any:
    """The litellm module. The first call takes seconds, so make it in a thread."""
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", message=".* using the `ReadOnly` qualifier")  # litellm's own types
    import litellm

    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    return litellm


def look_up(litellm: Any, name: str, base_name: str | None, api_base: str | None) -> Profile:
    provider, model = _split(litellm, name, api_base)
    provider = "ollama_chat" if provider == "ollama" else provider  # only that one has native tool calls
    base_provider, base = _split(litellm, base_name, None) if base_name else (provider, model)
    base = base.removeprefix("responses/")
    listed = litellm.model_cost.get(f"{base_provider}/{base}")
    info = listed or {}
    if info.get("source") == REGISTERED:
        listed, info = None, {}
    elif base_provider not in ASKS_ITS_SERVER:
        with suppress(Exception):  # litellm raises several kinds for a model that it does not know
            info = litellm.get_model_info(base, base_provider)
    if base_name and not info.get("max_input_tokens"):
        raise ModelRejected(
            f"litellm does not list the base_model {base_name!r}. Name one that it does, such as "
            f"{OPENAI_MODEL}, or leave it out and set the price and the context window yourself."
        )
    window = info.get("max_input_tokens") or GUESSED_WINDOW
    if provider == "ollama_chat":
        window = min(window, OLLAMA_WINDOW)
    price = info.get("input_cost_per_token")
    shutdown = litellm.model_cost.get(info.get("key"), info).get("deprecation_date")
    return Profile(
        provider,
        model,
        base_provider,
        base,
        context_window=window,
        max_output_tokens=info.get("max_output_tokens"),
        takes_images=bool(info.get("supports_vision") or (not price and _always_sees(base_provider, base))),
        # litellm makes up a price of zero for some models that it does not list.
        priced=bool(price) or (listed is not None and price == 0),
        shutdown_date=date.fromisoformat(shutdown) if shutdown and shutdown[0].isdigit() else None,
    )


def register(litellm: Any, profile: Profile) -> None:
    """Adds a name that litellm does not list to its list, with the abilities of any base model.

    Otherwise it does not stream from a custom deployment, and blocks the event loop to ask Ollama.
    """
    model = profile.model.removeprefix("responses/")
    name = f"{profile.provider}/{model}"
    if litellm.model_cost.get(name, {"source": REGISTERED}).get("source") != REGISTERED:
        return
    entry = {"litellm_provider": profile.provider, "mode": "chat", "source": REGISTERED}
    if profile.provider == "ollama_chat":
        litellm.model_cost[name] = entry | {"supports_function_calling": True}  # `register_model` would ask
    elif profile.has_custom_name and model not in litellm.model_cost:
        base = litellm.model_cost[litellm.get_model_info(profile.base_model, profile.base_provider)["key"]]
        abilities = {
            key: value for key, value in base.items() if key.startswith(("supports_", "max_", "thinking_"))
        }
        litellm.register_model({name: entry | abilities}, add_to_provider_model_sets=False)
    elif profile.may_have_responses_api and not profile.priced and model not in litellm.model_cost:
        streams = {"supports_native_streaming": True}
        litellm.register_model({name: entry | streams}, add_to_provider_model_sets=False)


def needs_responses_api(litellm: Any, profile: Profile, reasoning_effort: object) -> bool:
    """litellm's own rule, which it applies only at the vendor's address and to the vendor's names."""
    if not profile.may_have_responses_api:
        return False
    route, _ = litellm.main.responses_api_bridge_check(
        profile.base_model,
        "openai",
        tools=[{"type": "function", "function": {"name": "any"}}],
        reasoning_effort=reasoning_effort,
        api_base="https://api.openai.com/v1",
    )
    return route.get("mode") == "responses" or profile.model.startswith("responses/")


def _always_sees(provider: str, model: str) -> bool:
    return provider == "anthropic" or "claude" in model or "gemini" in model


def _split(litellm: Any, name: str, api_base: str | None) -> tuple[str, str]:
    try:
        model, provider, _, _ = litellm.get_llm_provider(name.strip(), api_base=api_base)
    except Exception:
        raise ModelRejected(
            f"The model {name!r} names no known provider. Write it as PROVIDER/MODEL, such as "
            f"{OPENAI_MODEL} or {ANTHROPIC_MODEL}. For a server that speaks OpenAI's format, "
            "write openai/MODEL and set OPENAI_API_BASE."
        ) from None
    if not model:
        raise ModelRejected(f"{name!r} names a provider but no model. Write it as {provider}/MODEL.")
    return provider, model
