"""Which model API a CLI agent's relay calls, and with which credentials."""

import os

from agent.coder.client import Coder
from agent.coder.gateway import Wire, route
from agent.remote.cli.relay import Endpoint
from agent.remote.errors import CliError

VENDORS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com"}


def at_gateway(coder: Coder, name: str, wire: Wire, api_key: str | None) -> tuple[Endpoint, str]:
    """The endpoint, and the model's name as the program must send it."""
    to = route(coder, name, wire=wire, api_key=api_key)
    return Endpoint(to.url, _credential(wire, to.key) | to.headers), to.model


def at_vendor(wire: Wire, api_base: str | None, api_key: str | None) -> Endpoint:
    prefix, env = wire.upper(), os.environ.get
    if not (key := (api_key or env(f"{prefix}_API_KEY", "")).strip()):
        raise CliError(
            f"There is no key for the agent's model. Set {prefix}_API_KEY on this host, pass `api_key`, "
            "or name a model of Coder's AI Gateway as coder/MODEL."
        )
    base = api_base or env(f"{prefix}_BASE_URL") or env(f"{prefix}_API_BASE") or VENDORS[wire]
    return Endpoint(base.strip().rstrip("/").removesuffix("/v1"), _credential(wire, key))


def _credential(wire: Wire, key: str) -> dict[str, str]:
    return {"x-api-key": key} if wire == "anthropic" else {"Authorization": f"Bearer {key}"}
