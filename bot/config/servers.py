"""The servers that `sayso.toml` names. Their credentials may be written as `${VARIABLE}`."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bot.config import values as v
from bot.config.section import Section, Text, Variables
from bot.errors import ConfigError
from policies import expand_hosts


def _fill(text: str, environ: Mapping[str, str] | None, server: str) -> str:
    def lookup(match: re.Match[str]) -> str:
        if not (value := (os.environ if environ is None else environ).get(match[1])):
            raise ConfigError(f"{server} in sayso.toml needs {match[1]}. Set it in .env.")
        return value

    return re.sub(r"\$\{(\w+)\}", lookup, text)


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
        fill = partial(_fill, environ=environ, server="An MCP server")
        return self.model_copy(
            update={
                "url": self.url and fill(self.url),
                "args": tuple(map(fill, self.args)),
                "env": {name: fill(text) for name, text in self.env.items()},
                "headers": {name: fill(text) for name, text in self.headers.items()},
            }
        )


class Registry(Section):
    kind: Annotated[Literal["python", "node", "go", "rust", "java", "ruby"], v.Lowered]
    url: v.Url
    token: str = Field("", repr=False)
    username: Text = ""
    password: Text = Field("", repr=False)
    default: bool = True  # False: it is only reachable, for projects that name it

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.token and (self.username or self.password):
            raise ValueError("has both a token and a username or password. Keep one of the two")
        if self.password and not self.username:
            raise ValueError("has a password but no username. Add it, or give the secret as token")
        return self

    @property
    def unasked_hosts(self) -> tuple[str, ...]:
        """Its own, and the public ones that it replaces: an install that names no host comes here."""
        return expand_hosts([self.url, *([f"@{self.kind}"] if self.default else [])])

    def resolved(self, environ: Mapping[str, str] | None = None) -> Self:
        """A copy with each `${VAR}` filled in from the environment."""
        written = {"token": self.token, "username": self.username, "password": self.password}
        return self.model_copy(
            update={key: _fill(text, environ, "A registry") for key, text in written.items()}
        )
