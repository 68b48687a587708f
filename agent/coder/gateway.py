"""Where the AI Gateway serves a model, and which credentials go in which header."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal

from agent.coder.client import Coder
from agent.errors import ModelRejected

Wire = Literal["openai", "anthropic"]
TOKEN_HEADER = "X-Coder-AI-Governance-Token"
PROVIDER = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


@dataclass(frozen=True)
class Route:
    """`url` has no `/v1`. `key` goes where the provider's own key would; `headers` go beside it."""

    model: str
    wire: Wire
    url: str
    key: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)


def route(
    coder: Coder,
    name: str,
    *,
    provider: str | None = None,
    wire: Wire | None = None,
    api_key: str | None = None,
) -> Route:
    """`name` is `MODEL` or `PROVIDER/MODEL`. With `api_key`, the Coder token only identifies the user."""
    model = name.strip()
    if provider is None and "/" in model:
        provider, _, model = model.partition("/")
    if provider is not None:
        provider = provider.strip().lower()
    if not model or (provider is not None and not PROVIDER.fullmatch(provider)):
        raise ModelRejected(
            f"{name!r} names no model of Coder's AI Gateway. Write coder/MODEL or coder/PROVIDER/MODEL, "
            "where a provider's name is letters, digits and hyphens."
        )
    if wire not in (None, "openai", "anthropic"):
        raise ModelRejected(f"`wire` is 'openai' or 'anthropic', not {wire!r}.")
    wire = wire or _wire(provider or "", model.lower())
    url = f"{coder.url}/api/v2/ai-gateway/{provider or wire}"
    if own_key := (api_key or os.environ.get("CODER_PROVIDER_API_KEY", "")).strip():
        return Route(model, wire, url, own_key, {TOKEN_HEADER: coder.token})
    return Route(model, wire, url, coder.token)


def _wire(provider: str, model: str) -> Wire:
    if "openai" in provider:
        return "openai"
    is_claude = re.match(r"claude|(\w+\.)?anthropic[.:]", model)
    return "anthropic" if "anthropic" in provider or is_claude else "openai"
