"""The shape of `sayso.toml`: one frozen model for each section."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    TypeAdapter,
    model_validator,
)

from bot.config import values as v
from bot.config.section import Command, Hosts, Name, Section, Text, Texts, Variables
from bot.config.servers import McpServer, Registry
from bot.config.triggers import Trigger, one_for_each_alert
from policies import ApprovalRule, OperatorRule, Preset, Program, Rules

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_BRANCH_PREFIX = r"(?a)(?!.*(?:\.\.|//|/\.|\.lock/))(?!refs/)\w[\w./-]{0,63}"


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


def _fill_path(env: dict[str, str]) -> dict[str, str]:
    """No shell reads these values, so `~` and `$PATH` in PATH are filled in here."""
    if "PATH" not in env:
        return env
    folders = re.sub(r"\$PATH\b|\$\{PATH\}", _SYSTEM_PATH, env["PATH"]).split(":")
    return env | {"PATH": ":".join(str(v.parse_path(f)) if f.startswith("~/") else f for f in folders)}


def _at_least_a_second(duration: timedelta) -> timedelta:
    if duration < timedelta(seconds=1):
        raise ValueError('must be at least "1s"')
    return duration


def _requester_or_people(value: object) -> object:
    return (
        "requester"
        if str(value).strip(" []'").lower() == "requester"
        else TypeAdapter(v.People).validate_python(value)
    )


class PolicySection(Section):
    preset: Annotated[Preset, v.Lowered] = "balanced"
    approval_ttl: v.Duration = timedelta(hours=24)
    standing_preferences: bool = False
    attest: bool = False
    rules: tuple[OperatorRule, ...] = ()
    programs: dict[str, Program] = {}


class Limits(Section):
    max_steps: v.Count = 100
    max_cost_usd: v.Dollars = 5.0
    daily_cost_usd: v.Dollars | None = None
    idle_sleep: v.Duration = timedelta(minutes=15)
    command_timeout: v.Duration = timedelta(minutes=30)
    outage_wait: v.Duration = timedelta(minutes=11)  # so that one try comes after ten
    max_concurrent_runs: v.Count = 100
    runs_per_user_per_hour: v.Count = 60
    max_file_mb: v.Count = 50
    max_publish_mb: v.Count = 50
    max_publish_files: v.Count = 10_000
    watch_interval: Annotated[v.Duration, AfterValidator(_at_least_a_second)] = timedelta(seconds=60)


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
    image: str = "python:3.12"
    max_processes: v.Count | None = None
    max_memory_mb: v.Count | None = None
    max_total_memory_mb: v.Count = 8192
    max_disk_mb: v.Count = 20480
    daytona: DaytonaPolicy = Field(default_factory=DaytonaPolicy)
    coder: CoderPolicy = Field(default_factory=CoderPolicy)

    @property
    def variables(self) -> dict[str, str]:
        """`env` as a sandbox takes it: in PATH, the system's folders stand for its whole default."""
        folders = f":{self.env.get('PATH')}:".replace(f":{_SYSTEM_PATH}:", ":$PATH:")
        return self.env | {"PATH": folders[1:-1]} if "PATH" in self.env else self.env


class SlackPolicy(Section):
    allow_external_channels: bool = False
    audit_channel: v.ChannelId | None = None
    auditors: v.People = ()


class Sharing(Section):
    enabled: bool = True
    ttl: v.Duration = timedelta(days=7)


class Retention(Section):
    workspaces: v.Duration = timedelta(days=14)
    environments: v.Duration = timedelta(days=14)
    mirrors: v.Duration = timedelta(days=30)
    workflows: v.Duration = timedelta(days=3)


class ModelPrice(Section):
    """Dollars for a million tokens."""

    input: v.Price
    cached_input: v.Price | None = None  # None: as `input`
    output: v.Price


class AgentPolicy(Section):
    instructions: str = ""
    skills: Texts = ()
    reasoning_effort: (
        Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"], v.Lowered] | None
    ) = None
    context_window: v.Count | None = None
    max_output_tokens: v.Count | None = None
    timeout: v.Duration = timedelta(minutes=5)
    fallback_model: str | None = None
    base_model: str | None = None
    price: ModelPrice | None = None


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
    command_approvers: (
        Annotated[Literal["requester"] | tuple[str, ...], BeforeValidator(_requester_or_people)] | None
    ) = None
    sensitive_paths: Texts = ()
    setup: Command | None = None
    setup_inputs: Texts | None = None  # None: the result of `setup` is not cached
    setup_network: Hosts = ()
    start: Command | None = None
    checks: Annotated[tuple[Command, ...], v.OneOrMany] = ()
    require_checks: bool = False
    image: str | None = None
    branch_prefix: Annotated[
        str, v.matching(_BRANCH_PREFIX, 'must be the start of a branch name, such as "sayso/"')
    ] = "sayso/"
    draft: bool = False
    watch: bool = False
    attest: bool | None = None  # None: as in [policy]

    @property
    def approval_rule(self) -> ApprovalRule:
        return ApprovalRule(self.approvers, self.second_person, self.approvals_needed)

    @property
    def command_approval_rule(self) -> ApprovalRule:
        """Who approves commands and hosts."""
        if self.command_approvers is None:
            return self.approval_rule
        return ApprovalRule(None if self.command_approvers == "requester" else self.command_approvers)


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
    registries: dict[Name, Registry] = {}
    triggers: Annotated[dict[Name, Trigger], AfterValidator(one_for_each_alert)] = {}
    users: Annotated[dict[v.UserId, v.Login], _distinct(v.parse_user)] = {}
    channels: Annotated[dict[v.ChannelId, ChannelPolicy], _distinct(v.parse_channel)] = {}
    repos: Annotated[dict[v.RepoName, RepoPolicy], _distinct(v.parse_repo)] = {}
    _names: Mapping[str, Sequence[str]] = PrivateAttr(default_factory=dict)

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
        relayed = [host for each in self.registries.values() for host in each.unasked_hosts if contained]
        return Rules(
            preset=self.preset if contained else "strict",
            network_allow=(*self.network.allow, *relayed),
            rules=self.policy.rules,
            programs=self.policy.programs,
            mcp_allow=tuple(f"{name}/{tool}" for name, server in self.mcp.items() for tool in server.allow),
        )

    def repo(self, name: str | None) -> RepoPolicy:
        """A repository's section, under its name in any case or an earlier one; else the defaults."""
        sections = {key.lower(): repo for key, repo in self.repos.items()}
        return next((sections[each] for each in self.names_of(name or "") if each in sections), RepoPolicy())

    def attests(self, repo: str) -> bool:
        own = self.repo(repo).attest
        return self.policy.attest if own is None else own

    def names_of(self, name: str) -> Sequence[str]:
        """In lower case: all that this repository is known to have had, the present one first."""
        return self._names.get(name.lower(), [name.lower()])

    def follow(self, names: Mapping[str, Sequence[str]]) -> None:
        """`names` gives what `names_of` is to answer, by name in lower case."""
        self._names = names

    def channel_repo(self, channel: str) -> str | None:
        return self.channels[channel].repo if channel in self.channels else None
