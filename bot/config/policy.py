"""The shape of `sayso.toml`: one frozen model for each section."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bot.config import values as v
from bot.errors import ConfigError
from policies import ApprovalRule, OperatorRule, Preset, Program, Rules, expand_hosts

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _distinct(spelling: Callable[[str], str]) -> BeforeValidator:
    """Refuses a table in which two keys mean the same thing, since one would silently replace the other."""

    def check(table: Any) -> Any:
        seen: dict[str, str] = {}
        for key in table if isinstance(table, dict) else ():
            try:
                same = spelling(key).lower()
            except ValueError:
                continue  # the key's own check reports it
            if seen.setdefault(same, key) != key:
                raise ValueError(f"lists {same} twice. Keep one of the two")
        return table

    return BeforeValidator(check)


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _fill_path(env: dict[str, str]) -> dict[str, str]:
    """No shell reads these values, so `~` and `$PATH` in PATH are filled in here."""
    if "PATH" not in env:
        return env
    folders = re.sub(r"\$PATH\b|\$\{PATH\}", _SYSTEM_PATH, env["PATH"]).split(":")
    return env | {"PATH": ":".join(str(v.parse_path(f)) if f.startswith("~/") else f for f in folders)}


Text = Annotated[str, BeforeValidator(_as_text)]
# A command copied from a web page can bring no-break spaces, which a shell takes for letters.
Command = Annotated[str, AfterValidator(lambda text: text.replace("\u00a0", " "))]
Texts = Annotated[tuple[str, ...], v.OneOrMany]
Hosts = Annotated[tuple[str, ...], v.CommaSeparated, AfterValidator(expand_hosts)]
VariableName = Annotated[
    str, v.matching(r"(?a)[A-Za-z_]\w*", "is not a variable's name. Use letters, digits and _")
]
Variables = dict[VariableName, Text]
Name = Annotated[str, v.matching(r"(?a)[\w-]{1,32}", "must be a name of up to 32 letters, digits, - and _")]


class Section(BaseModel):
    """Keys are read in any case, with `-` for `_`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        respelt = {re.sub(r"[- ]", "_", key.strip().lower()): value for key, value in table.items()}
        if len(respelt) < len(table):
            raise ValueError("has one key in two spellings. Keep one of the two")
        return respelt


class PolicySection(Section):
    preset: Annotated[Preset, v.Lowered] = "balanced"
    approval_ttl: v.Duration = timedelta(hours=24)
    standing_preferences: bool = False
    rules: tuple[OperatorRule, ...] = ()
    programs: dict[str, Program] = {}


class Limits(Section):
    max_steps: v.Count = 100
    max_cost_usd: v.Dollars = 5.0
    daily_cost_usd: v.Dollars | None = None
    idle_sleep: v.Duration = timedelta(minutes=15)
    command_timeout: v.Duration = timedelta(minutes=30)
    max_concurrent_runs: v.Count = 100
    runs_per_user_per_hour: v.Count = 60
    max_file_mb: v.Count = 50
    max_publish_mb: v.Count = 50
    max_publish_files: v.Count = 10_000


class NetworkPolicy(Section):
    allow: Hosts = ()


class DaytonaPolicy(Section):
    snapshot: str | None = None
    image: str | None = None
    language: str | None = None
    cpu: v.Count | None = None
    memory: v.Count | None = None  # GiB
    disk: v.Count | None = None  # GiB


class CoderPolicy(Section):
    template: str | None = None
    preset: str | None = None
    parameters: dict[str, Text] = {}
    ttl: v.Duration | None = None


class SandboxPolicy(Section):
    mounts: Annotated[tuple[v.AbsolutePath, ...], v.OneOrMany] = ()
    env: Annotated[Variables, AfterValidator(_fill_path)] = {}
    max_processes: v.Count | None = None
    max_memory_mb: v.Count | None = None
    daytona: DaytonaPolicy = Field(default_factory=DaytonaPolicy)
    coder: CoderPolicy = Field(default_factory=CoderPolicy)


class SlackPolicy(Section):
    allow_external_channels: bool = False
    audit_channel: v.ChannelId | None = None
    auditors: v.People = ()


class Sharing(Section):
    enabled: bool = True
    ttl: v.Duration = timedelta(days=7)


class Retention(Section):
    workspaces: v.Duration = timedelta(days=14)
    mirrors: v.Duration = timedelta(days=30)
    workflows: v.Duration = timedelta(days=3)


class AgentPolicy(Section):
    instructions: str = ""
    skills: Texts = ()
    reasoning_effort: (
        Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"], v.Lowered] | None
    ) = None
    context_window: v.Count | None = None


class McpServer(Section):
    command: str | None = None
    args: Annotated[tuple[Text, ...], v.OneOrMany] = Field((), repr=False)
    env: Variables = Field({}, repr=False)
    url: str | None = Field(None, repr=False)
    headers: dict[str, Text] = Field({}, repr=False)
    allow: Annotated[tuple[str, ...], v.CommaSeparated] = ()

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either command or url")
        if self.headers if self.command else self.args or self.env:
            raise ValueError("mixes two kinds of server: args and env go with command, headers with url")
        if self.url and not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("needs a url that starts with https:// or http://")
        return self

    def resolved(self, environ: Mapping[str, str] | None = None) -> Self:
        """A copy with each `${VAR}` filled in from the environment."""
        variables = os.environ if environ is None else environ

        def lookup(match: re.Match[str]) -> str:
            if not variables.get(match[1]):
                raise ConfigError(f"An MCP server in sayso.toml needs {match[1]}. Set it in .env.")
            return variables[match[1]]

        return self.model_copy(
            update={
                "url": self.url and _VARIABLE.sub(lookup, self.url),
                "args": tuple(_VARIABLE.sub(lookup, arg) for arg in self.args),
                "env": {name: _VARIABLE.sub(lookup, text) for name, text in self.env.items()},
                "headers": {name: _VARIABLE.sub(lookup, text) for name, text in self.headers.items()},
            }
        )


class ChannelPolicy(Section):
    repo: v.RepoName | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"repo": value} if isinstance(value, str) else value


class RepoPolicy(Section):
    approvers: v.People | None = None  # None: the requester; empty: nobody
    second_person: bool = False
    approvals_needed: v.Count = 1
    sensitive_paths: Texts = ()
    setup: Command | None = None
    setup_network: Hosts = ()
    draft: bool = False

    @property
    def approval_rule(self) -> ApprovalRule:
        return ApprovalRule(self.approvers, self.second_person, self.approvals_needed)


class Policy(Section):
    """The operator's file. Host lists have their named sets already expanded."""

    policy: PolicySection = Field(default_factory=PolicySection)
    limits: Limits = Field(default_factory=Limits)
    network: NetworkPolicy = Field(default_factory=NetworkPolicy)
    sandbox: SandboxPolicy = Field(default_factory=SandboxPolicy)
    slack: SlackPolicy = Field(default_factory=SlackPolicy)
    sharing: Sharing = Field(default_factory=Sharing)
    retention: Retention = Field(default_factory=Retention)
    agent: AgentPolicy = Field(default_factory=AgentPolicy)
    mcp: dict[Name, McpServer] = {}
    users: Annotated[dict[v.UserId, v.Login], _distinct(v.parse_user)] = {}
    channels: Annotated[dict[v.ChannelId, ChannelPolicy], _distinct(v.parse_channel)] = {}
    repos: Annotated[dict[v.RepoName, RepoPolicy], _distinct(v.parse_repo)] = {}

    @property
    def preset(self) -> Preset:
        return self.policy.preset

    @property
    def approval_ttl(self) -> timedelta:
        return self.policy.approval_ttl

    @property
    def standing_preferences(self) -> bool:
        return self.policy.standing_preferences

    @property
    def digest(self) -> str:
        """SHA-256 of what the file means: comments, layout and spelling do not change it."""
        return hashlib.sha256(json.dumps(self.model_dump(mode="json"), sort_keys=True).encode()).hexdigest()

    def rules(self, contained: bool = True) -> Rules:
        """What verdicts depend on. A sandbox that is not contained always gets the strict preset."""
        return Rules(
            preset=self.preset if contained else "strict",
            network_allow=self.network.allow,
            rules=self.policy.rules,
            programs=self.policy.programs,
            mcp_allow=tuple(f"{name}/{tool}" for name, server in self.mcp.items() for tool in server.allow),
        )

    def repo(self, name: str | None) -> RepoPolicy:
        """A repository's section, whatever the case of its name; the defaults if it has none."""
        wanted = (name or "").lower()
        return next((repo for key, repo in self.repos.items() if key.lower() == wanted), RepoPolicy())

    def channel_repo(self, channel: str) -> str | None:
        return self.channels[channel].repo if channel in self.channels else None
