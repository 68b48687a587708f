"""A provider's address and credentials, checked before the first request."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from agent.errors import ModelRejected
from agent.models.catalog import Profile

HAS_OTHER_SIGN_INS = ("azure", "azure_ai", "bedrock", "vertex_ai", "sagemaker")
AZURE_KEYS = ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_AI_API_KEY", "AZURE_AD_TOKEN")


@dataclass(frozen=True)
class Connection:
    api_base: str | None
    api_key: str | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    params: Mapping[str, Any] = field(repr=False)  # in litellm's names

    @property
    def secrets(self) -> list[str]:
        return [self.api_key or "", *self.headers.values()]


def connect(litellm: Any, profile: Profile, given: Connection) -> tuple[Profile, Connection]:
    """Both, completed from the environment. Raises `ModelRejected` if no request could succeed."""
    provider, connection = profile.provider, given
    if provider == "openai":
        base = given.api_base or litellm.api_base or _env("OPENAI_BASE_URL") or _env("OPENAI_API_BASE")
        key = given.api_key or litellm.api_key or _env("OPENAI_API_KEY")
        connection = replace(given, api_base=base and base.strip(), api_key=key)
    elif provider == "azure_ai" and profile.is_claude and "claude" not in profile.model.lower():
        # litellm goes by the deployment's name, so it is sent to Foundry's Anthropic address directly.
        base, key = given.api_base or _env("AZURE_AI_API_BASE"), given.api_key or _env("AZURE_AI_API_KEY")
        if not (base and key):
            raise ModelRejected(f"The model {profile.model} needs AZURE_AI_API_BASE and AZURE_AI_API_KEY.")
        base = base.rstrip("/").removesuffix("/v1/messages").removesuffix("/anthropic") + "/anthropic"
        profile, connection = (
            replace(profile, provider="anthropic"),
            replace(given, api_base=base, api_key=key),
        )
    _check_form(profile.provider, connection)
    if provider == "vertex_ai":
        _require_extra("google.auth", "vertex", "Vertex AI needs the google-auth package.")
    elif provider.startswith("azure") and not _has_azure_key(connection):
        missing = f"{provider.upper()}_API_KEY is not set, and signing in with Entra needs azure-identity."
        _require_extra("azure.identity", "azure", missing)
        litellm.enable_azure_ad_token_refresh = True
    elif not (connection.api_key or connection.api_base or connection.headers):
        _require_key(litellm, profile)
    return profile, connection


def _env(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _check_form(provider: str, connection: Connection) -> None:
    if not all(value.isascii() and value.isprintable() for value in connection.secrets):
        raise ModelRejected(
            f"The model's API key ({provider.upper()}_API_KEY) or a header holds a line break or a "
            "character outside ASCII. Paste it again."
        )
    try:
        url = urlsplit(connection.api_base or "https://default")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ModelRejected(
            f"The model's API base ({provider.upper()}_API_BASE) is not a URL. "
            "Write it like http://localhost:8000/v1."
        )


def _has_azure_key(connection: Connection) -> bool:
    own_token = any(name.startswith("azure_ad_token") for name in connection.params)
    return bool(connection.api_key or connection.headers or own_token or any(map(_env, AZURE_KEYS)))


def _require_extra(module: str, extra: str, cause: str) -> None:
    try:
        import_module(module)
    except ImportError:
        raise ModelRejected(f'{cause} In Sayso\'s folder, run: pip install ".[{extra}]"') from None


def _require_key(litellm: Any, profile: Profile) -> None:
    """Raises if the provider's key is in none of its variables."""
    name, prefix = f"{profile.provider}/{profile.model}", profile.provider.upper()
    if profile.provider in HAS_OTHER_SIGN_INS or litellm.api_key or litellm.api_base:
        return
    missing = [key for key in litellm.validate_environment(name)["missing_keys"] if key.endswith("_API_KEY")]
    if os.environ.get(f"{prefix}_API_KEY", "unset").strip() == "" and not _env(f"{prefix}_AUTH_TOKEN"):
        missing = [f"{prefix}_API_KEY"]
    if missing:
        raise ModelRejected(f"The model {name} has no API key. Set {' or '.join(missing)}.")
