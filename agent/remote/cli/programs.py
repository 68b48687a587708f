"""How each CLI agent is started, so that it calls the relay and asks before it acts."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agent.coder.gateway import Wire

# Codex's own sandbox cannot start inside ours, which allows no further namespaces.
ESCALATE = "If commands fail with an error from bwrap, request escalated permissions for each of them."


@dataclass(frozen=True)
class Setting:
    """What a program is told. `home` is a folder of its own in the sandbox; `url` has no `/v1`."""

    home: str
    url: str
    key: str
    model: str | None
    instructions: str


@dataclass(frozen=True)
class Launch:
    env: Mapping[str, str]
    mode: str  # the session mode in which it asks
    files: Mapping[str, str] = field(default_factory=dict)  # below `home`
    meta: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Program:
    title: str
    command: str
    package: str
    wire: Wire
    launch: Callable[[Setting], Launch]
    project_settings: str | None = None  # a project's folder of settings that it cannot be told to ignore


def _claude_code(setting: Setting) -> Launch:
    env = {
        "CLAUDE_CONFIG_DIR": setting.home,
        "ANTHROPIC_BASE_URL": setting.url,
        "ANTHROPIC_AUTH_TOKEN": setting.key,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",  # a whole extra model call after each turn
    }
    if setting.model:
        env["ANTHROPIC_MODEL"] = setting.model
    # With no sources, a repository's own settings can neither allow a tool nor run a hook.
    options = {"settingSources": [], "settings": {"permissions": {"ask": ["*"]}}}
    meta = {"claudeCode": {"options": options}, "systemPrompt": {"append": setting.instructions}}
    return Launch(env, "default", meta=meta)


def _codex(setting: Setting) -> Launch:
    config: dict[str, str | bool] = {
        "model_provider": "relay",
        "model_providers.relay.name": "Relay",
        "model_providers.relay.base_url": f"{setting.url}/v1",
        "model_providers.relay.env_key": "RELAY_KEY",
        "model_providers.relay.wire_api": "responses",
        "check_for_update_on_startup": False,
        "developer_instructions": f"{ESCALATE}\n\n{setting.instructions}".strip(),
        "web_search": "disabled",
        "analytics.enabled": False,
        "features.plugins": False,
        "features.apps": False,
    }
    if setting.model:
        config["model"] = setting.model
    toml = "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in config.items())
    env = {"CODEX_HOME": setting.home, "RELAY_KEY": setting.key, "INITIAL_AGENT_MODE": "read-only"}
    return Launch(env, "read-only", files={"config.toml": toml})


PROGRAMS = {
    "claude-code": Program(
        "Claude Code", "claude-agent-acp", "@agentclientprotocol/claude-agent-acp", "anthropic", _claude_code
    ),
    "codex": Program("Codex", "codex-acp", "@agentclientprotocol/codex-acp", "openai", _codex, ".codex"),
}
