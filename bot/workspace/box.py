"""A sandbox, with what this process knows of it. All of that can be found out again."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agent.tools import Tool
from bot.workspace.egress import Egress
from bot.workspace.environments.cache import Key
from bot.workspace.environments.recipe import Built
from bot.workspace.environments.services import Services

if TYPE_CHECKING:
    from bot.workspace.backends import AnySandbox


@dataclass
class Installed:
    """`key` and `failed` name the result of set-up that the sandbox has, or could not get."""

    key: str | None = None
    failed: str | None = None
    build: tuple[Key, asyncio.Task[Built]] | None = None  # one that it has not taken up yet
    keys: dict[Hashable, Key] = field(default_factory=dict)  # by recipe and commit, as they are slow to find
    toolchains: dict[str, str] | None = None


@dataclass
class Box:
    """`settings` stands for the operator's settings that it was made with."""

    name: str
    sandbox: "AnySandbox"
    egress: Egress
    settings: str
    announced: str = ""  # newer settings, of which the thread has been told
    saving: asyncio.Lock = field(default_factory=asyncio.Lock)  # one snapshot is taken at a time
    tools: dict[tuple[str, float], Tool] = field(default_factory=dict)  # by name and longest timeout
    installed: Installed = field(default_factory=Installed)
    services: Services = field(init=False)

    def __post_init__(self) -> None:
        self.services = Services(self.sandbox)
