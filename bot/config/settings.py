"""Settings from the environment and `.env`: credentials, addresses and where state lives."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, AliasGenerator, BaseModel, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from agent.models.suggested import OPENAI_MODEL
from bot.config import values as v
from bot.config.env_file import read_env_file
from bot.config.keys import check_app_key, key_file, read_pem
from bot.config.network import proxy_logins, tidy_network
from bot.config.problems import config_error, explain

if TYPE_CHECKING:
    from github_ops import GitHubApp

ENV_FILE = Path(".env")
# The only relative policy path: a named one is made absolute, and only this one may be absent.
DEFAULT_POLICY_FILE = Path("sayso.toml")

_SHORTEST_SECRET = 8
_INVALID = "The settings in the environment or .env are not valid:"
_INIT = "`sayso init` sets it up"
_POSTGRES = r"(?i)^postgres(?:ql)?(?:\+\w+)?://"
_ADDRESS = r"[\w.-]+|\[?[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*\]?"


def _default_home() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local" / "state") / "sayso"


def _variable(field: str) -> str:
    return (field if field.startswith(("slack_", "github_")) else f"sayso_{field}").upper()


def _postgres_url(url: str) -> str:
    if url and not re.match(_POSTGRES, url):
        raise ValueError("must start with postgresql://. Leave it unset for SQLite in SAYSO_HOME")
    return re.sub(_POSTGRES, "postgresql://", url)


Secret = Annotated[str, Field(repr=False)]
SlackUrl = Annotated[v.Url, AfterValidator(lambda url: url.removesuffix("/api") + "/api/")]
OneLine = Annotated[str, v.matching(r"[^<>\n]*", "must be one line without < or >")]
Host = Annotated[
    str,
    v.matching(_ADDRESS, "must be a bare address, such as 127.0.0.1. The port goes in SAYSO_PORT"),
    AfterValidator(lambda host: host.strip("[]")),
]


class Sources(BaseModel, frozen=True):
    """The files that the settings came from, and the other variables that were set beside them."""

    env_file: Path | None = None
    app_key_file: Path | None = None
    app_key_problem: str = ""
    signing_key_file: Path | None = None
    other_secrets: tuple[str, ...] = Field(default=(), repr=False)
    lookalikes: dict[str, str] = {}  # an unset variable -> a set one with nearly its name


class Settings(BaseSettings):
    """A field is its variable in lower case, without `SAYSO_`. Unset text is "", an unset path None."""

    model_config = SettingsConfigDict(
        alias_generator=AliasGenerator(validation_alias=_variable),
        validate_by_name=True,
        validate_default=False,
        case_sensitive=True,
        frozen=True,
        hide_input_in_errors=True,
    )

    slack_bot_token: Secret = ""
    slack_app_token: Secret = ""
    slack_signing_secret: Secret = ""
    slack_api_url: SlackUrl = "https://slack.com/api/"
    github_app_id: Secret = ""
    github_app_private_key: Secret = ""  # PEM text
    github_api_url: v.Url = "https://api.github.com"
    github_server_url: v.Url = "https://github.com"
    model: str = ""
    sandbox: Annotated[Literal["bubblewrap", "container", "daytona", "coder", "host"], v.Lowered] = (
        "bubblewrap"
    )
    home: v.AbsolutePath = Field(default_factory=_default_home)
    config: v.AbsolutePath = DEFAULT_POLICY_FILE
    database_url: Annotated[Secret, AfterValidator(_postgres_url)] = ""  # "" means SQLite in `home`
    signing_key: Annotated[Secret, AfterValidator(read_pem)] = ""  # PEM text; "" means the key in `home`
    host: Host = "127.0.0.1"
    port: int = Field(default=3000, ge=0, le=65535)
    public_url: v.Url = ""
    commit_signing_key: v.AbsolutePath | None = None
    commit_name: OneLine = ""
    commit_email: OneLine = ""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], v.Lowered] = "info"
    log_format: Annotated[Literal["auto", "json", "console"], v.Lowered] = "auto"
    worker_timeout: v.Duration = timedelta(seconds=30)
    drain_timeout: v.Duration = timedelta(seconds=20)

    sources: Sources = Field(default=Sources(), repr=False)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """`Settings(...)` holds only what it is given. `load_settings` reads the environment."""
        return (sources["init_settings"],)

    @model_validator(mode="before")
    @classmethod
    def _pair_github_urls(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Either address gives the other, so that an Enterprise token is never sent to github.com."""
        values = {_variable(key) if key in cls.model_fields else key: value for key, value in values.items()}
        with suppress(ValueError):  # the field's own check reports it
            if server := values.get("GITHUB_SERVER_URL"):
                return {"GITHUB_API_URL": _api_of(v.parse_url(server))} | values
            if api := values.get("GITHUB_API_URL"):
                return {"GITHUB_SERVER_URL": _server_of(v.parse_url(api))} | values
        return values

    @property
    def base_url(self) -> str:
        """The start of links: the public address, or else the listener's own."""
        host = "127.0.0.1" if self.host in ("0.0.0.0", "::") else self.host
        return self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    def github_app(self) -> "GitHubApp":
        """A new client, for the caller to `aclose`."""
        from github_ops import GitHubApp  # slow to import, and most commands never speak to GitHub

        return GitHubApp(
            self.github_app_id, self.github_app_private_key, self.github_api_url, self.github_server_url
        )

    def require_for_serving(self) -> None:
        """Raises one ConfigError that names every credential that is missing or malformed."""
        if problems := self.problems():
            raise config_error("Sayso cannot start:", list(problems.values()))

    def problems(self) -> dict[str, str]:
        """A sentence for each variable that prevents serving. Contacts nothing."""
        found = {}
        if not self.slack_bot_token:
            found["SLACK_BOT_TOKEN"] = f"is not set. It is on the Slack app's OAuth page; {_INIT}"
        elif not re.fullmatch(r"xoxb-[!-~]+", self.slack_bot_token):
            found["SLACK_BOT_TOKEN"] = "must be the Bot User OAuth Token, which starts with xoxb-"
        if not self.slack_app_token and not self.slack_signing_secret:
            found["SLACK_APP_TOKEN"] = (
                "is not set. Set it for Socket Mode, or SLACK_SIGNING_SECRET for events over HTTP"
            )
        elif self.slack_app_token and not re.fullmatch(r"xapp-[!-~]+", self.slack_app_token):
            found["SLACK_APP_TOKEN"] = "must be an app-level token, which starts with xapp-"
        if not self.github_app_id:
            found["GITHUB_APP_ID"] = f"is not set. It is on the GitHub App's settings page; {_INIT}"
        elif not re.fullmatch(r"[0-9]+", self.github_app_id):
            found["GITHUB_APP_ID"] = "must be the number shown as App ID on the GitHub App's settings page"
        if problem := self._app_key_problem():
            found["GITHUB_APP_PRIVATE_KEY"] = problem
        if not self.model:
            found["SAYSO_MODEL"] = f"is not set. Give a litellm model name, such as {OPENAI_MODEL}"
        if self.commit_signing_key and not os.access(self.commit_signing_key, os.R_OK):
            found["SAYSO_COMMIT_SIGNING_KEY"] = "must be the path of an SSH private key that Sayso may read"
        return {name: f"{name} {problem}.{self._hint(name)}" for name, problem in found.items()}

    def _hint(self, name: str) -> str:
        typed = self.sources.lookalikes.get(name)
        return f" {typed} is set: did you mean {name}?" if typed else ""

    def _app_key_problem(self) -> str:
        if not self.github_app_private_key:
            return self.sources.app_key_problem or f"is not set. Give the App's .pem file; {_INIT}"
        try:
            check_app_key(self.github_app_private_key)
        except ValueError as error:
            return str(error)
        return ""

    def secrets(self) -> tuple[str, ...]:
        """The values to mask wherever text leaves the process, longest first."""
        values = {self.slack_bot_token, self.slack_app_token, self.slack_signing_secret}
        values.update(self.sources.other_secrets)
        for pem in (self.github_app_private_key, self.signing_key):
            values.add(pem.strip())
            values.update(line for line in pem.splitlines() if len(line) >= 40 and "-----" not in line)
        if login := re.match(r"postgresql://([^:/]*:(.+))@", self.database_url):
            # A short password may be an everyday word, so it is masked only next to its user's name.
            values.update({login[2], unquote(login[2])} if len(login[2]) >= 12 else {f"{login[1]}@"})
        return tuple(sorted((s for s in values if len(s) >= _SHORTEST_SECRET), key=lambda s: (-len(s), s)))

    def private_files(self) -> tuple[Path, ...]:
        """The files outside `home` that no sandbox may see."""
        sources = self.sources
        files = (sources.env_file, sources.app_key_file, sources.signing_key_file, self.commit_signing_key)
        return tuple(file for file in files if file)


VARIABLES = {_variable(field): field for field in Settings.model_fields if field != "sources"}


def load_settings(environ: Mapping[str, str] | None = None, env_file: Path | None = ENV_FILE) -> Settings:
    """Reads `.env`, then the environment, which wins.

    With the process's own environment, the file's other variables (a model provider's keys, say) are
    added to it for the libraries that look there. Sayso's own are not, so no child process inherits them.
    """
    in_file = {_canonical(name): value for name, value in read_env_file(env_file).items()} if env_file else {}
    outer = os.environ if environ is None else environ
    merged = in_file | {name: v.clean(value) for name, value in outer.items()}
    source = EnvSettingsSource(Settings)
    source.env_vars = {name: value for name, value in merged.items() if value and name in VARIABLES}
    values = source()
    problems, lookalikes = _misspellings(merged, in_file)

    app_key, app_key_problem = values.pop("GITHUB_APP_PRIVATE_KEY", ""), ""
    try:
        values["GITHUB_APP_PRIVATE_KEY"] = read_pem(app_key)
    except ValueError as error:
        app_key_problem = str(error)  # reported when serving: the `audit` commands work without this key
    values["sources"] = Sources(
        env_file=env_file.absolute() if env_file and env_file.exists() else None,
        app_key_file=key_file(app_key),
        app_key_problem=app_key_problem,
        signing_key_file=key_file(values.get("SAYSO_SIGNING_KEY", "")),
        other_secrets=(*_other_secrets(in_file), *_other_secrets(merged)),
        lookalikes=lookalikes,
    )
    try:
        settings = Settings(**values)
    except ValidationError as error:
        problems += [f"{each['loc'][0]} {explain(each)}" for each in error.errors()]
    if problems:
        raise config_error(_INVALID, problems)
    if environ is None:
        for name, value in in_file.items():
            if value and name not in VARIABLES:
                os.environ.setdefault(name, value)
    return settings


def load_for_network() -> Settings:
    """For a command that will connect. Call it before importing aiohttp, which reads SSL_CERT_FILE once."""
    settings = load_settings()
    if problems := tidy_network(os.environ):
        raise config_error(_INVALID, [f"{name} {problem}" for name, problem in problems.items()])
    return settings


def _canonical(name: str) -> str:
    upper = name.upper().replace("-", "_")
    ours = upper.startswith(("SAYSO_", "SLACK_", "GITHUB_"))
    return upper if ours or upper.endswith(("_API_KEY", "_API_BASE")) else name


def _misspellings(merged: Mapping[str, str], in_file: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Errors for names that can only be meant for Sayso; hints for those another program may own."""
    problems, lookalikes = [], {}
    for name in sorted(merged.keys() - VARIABLES.keys()):
        guess = v.closest(name.upper(), VARIABLES, cutoff=0.86)
        if name.startswith("SAYSO_") and (guess or name in in_file):
            guess = guess or v.closest(name, VARIABLES, cutoff=0.7)
            advice = f"Did you mean {guess}?" if guess else "docs/configuration.md lists them all."
            problems.append(f"{name} is not a setting. {advice}")
        elif guess and not merged.get(guess):
            if name in in_file:
                problems.append(f"{name} is not a setting. Did you mean {guess}?")
            lookalikes[guess] = name
    return problems, lookalikes


def _other_secrets(variables: Mapping[str, str]) -> list[str]:
    secrets = [
        value
        for name, value in variables.items()
        if name not in VARIABLES and v.names_a_secret(name) and not value.startswith(("/", "~"))
    ]
    for name, value in variables.items():
        if name.startswith("OTEL_") and name.endswith("_HEADERS"):
            secrets += [unquote(header.partition("=")[2]).strip() for header in value.split(",")]
    return secrets + proxy_logins(variables)


def _api_of(server: str) -> str:
    if hosted := re.fullmatch(r"https?://(?:www\.)?(github\.com|[\w-]+\.ghe\.com)", server):
        return f"https://api.{hosted[1]}"
    return f"{server}/api/v3"


def _server_of(api: str) -> str:
    if hosted := re.fullmatch(r"https?://api\.(github\.com|[\w-]+\.ghe\.com)", api):
        return f"https://{hosted[1]}"
    return api.removesuffix("/api/v3")
