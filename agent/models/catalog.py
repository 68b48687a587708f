"""What litellm knows about a model, looked up without the network."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

from agent.errors import ModelRejected

GUESSED_WINDOW = 100_000
OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # otherwise it loads any .env that it finds
}
ASKS_ITS_SERVER = ("ollama", "ollama_chat", "huggingface", "lemonade")
HAS_OTHER_SIGN_INS = ("azure", "azure_ai", "bedrock", "vertex_ai", "sagemaker")


@dataclass(frozen=True)
class Profile:
    provider: str
    model: str  # the name without the provider
    context_window: int
    takes_images: bool
    priced: bool
    marks_cache: bool  # the provider caches only what the request marks
    takes_thinking: bool


def load_litellm() -> Any:
    """The litellm module. The first call takes seconds, so make it in a thread."""
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings(
        "ignore", message=".* using the `ReadOnly` qualifier"
    )  # about litellm's own types
    import litellm

    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    return litellm


def look_up(litellm: Any, name: str, api_base: str | None) -> Profile:
    try:
        model, provider, _, _ = litellm.get_llm_provider(name, api_base=api_base)
    except Exception:
        raise ModelRejected(
            f"The model {name!r} names no known provider. Write it as PROVIDER/MODEL, such as "
            "openai/gpt-5 or anthropic/claude-sonnet-4-5. For a server that speaks OpenAI's format, "
            "write openai/MODEL and set OPENAI_API_BASE."
        ) from None
    if not model:
        raise ModelRejected(f"{name!r} names a provider but no model. Write it as {provider}/MODEL.")
    listed = litellm.model_cost.get(f"{provider}/{model}")
    info = listed or {}
    if provider not in ASKS_ITS_SERVER:
        try:
            info = litellm.get_model_info(model, provider)
        except Exception:  # litellm raises several kinds for a model that it does not know
            info = {}
    price = info.get("input_cost_per_token")
    claude = provider == "anthropic" or (
        "claude" in model and provider in ("bedrock", "vertex_ai", "openrouter")
    )
    return Profile(
        provider,
        model,
        context_window=info.get("max_input_tokens") or GUESSED_WINDOW,
        takes_images=bool(info.get("supports_vision", claude)),
        # litellm makes up a price of zero for some models that it does not list.
        priced=bool(price) or (listed is not None and price == 0),
        marks_cache=provider == "anthropic" or (claude and bool(info.get("supports_prompt_caching"))),
        takes_thinking=claude or provider in ("gemini", "vertex_ai"),
    )


def require_key(litellm: Any, name: str, provider: str) -> None:
    """Raises if the provider's key is in none of its variables. A server of one's own may need none."""
    prefix = provider.upper()
    if provider in HAS_OTHER_SIGN_INS or litellm.api_key or litellm.api_base:
        return
    if provider == "openai":
        if os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL"):
            return
        missing = [] if os.environ.get("OPENAI_API_KEY", "").strip() else ["OPENAI_API_KEY"]
    else:
        missing = litellm.validate_environment(name)["missing_keys"]
        missing = [key for key in missing if key.endswith("_API_KEY")]
        if os.environ.get(f"{prefix}_API_KEY") == "" and not os.environ.get(f"{prefix}_AUTH_TOKEN"):
            missing = [f"{prefix}_API_KEY"]
    if missing:
        raise ModelRejected(f"The model {name} has no API key. Set {' or '.join(missing)}.")
