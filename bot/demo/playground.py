"""What the demo's page can see and do: one channel, one repository, a few people."""

import asyncio
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bot.demo import story_tasks
from bot.demo.sample import ADA, CHANNEL, MONITOR, PEOPLE, PROJECT
from bot.demo.standins.github import GitFailed, GitHubStandin, Pull, Repository
from bot.demo.standins.github.git import checked_out
from bot.demo.standins.slack import Message, SlackStandin
from bot.errors import ConfigError

MAX_FOLDER_FILES = 100_000
MAX_FOLDER_MB = 2000


@dataclass(frozen=True)
class Playground:
    slack: SlackStandin
    github: GitHubStandin
    repo: Repository
    model: str | None
    """None when it is scripted."""
    is_sample: bool

    @classmethod
    async def create(
        cls, slack: SlackStandin, github: GitHubStandin, source: Path | None, model: str | None
    ) -> Self:
        if not shutil.which("git"):
            raise ConfigError("git is not on the PATH. Install it, then run the demo again.")
        repo = await _copy(github, source) if source else await github.add_repository("acme/shop", PROJECT)
        github.app.permissions["checks"] = "write"
        for person in PEOPLE:
            slack.add_user(person.id, person.name)
            repo.set_access(person.login, person.role)
        slack.add_user(MONITOR, "Monitor", bot=True)
        slack.add_channel(CHANNEL, "dev")
        return cls(slack, github, repo, model, source is None)

    @property
    def policy(self) -> str:
        """The bot's sayso.toml."""
        users = "".join(f'{person.id} = "{person.login}"\n' for person in PEOPLE)
        return (
            '[policy]\nstanding_preferences = true\n[agent]\nskills = ["xlsx"]\n'
            f'[users]\n{users}[channels.{CHANNEL}]\nrepo = "{self.repo.name}"\n'
            f'[repos."{self.repo.name}"]\nwatch = true\nattest = true\n'
            '[limits]\nwatch_interval = "1s"\n'
            f'[triggers.alerts]\nfrom_bot = "B{MONITOR[1:]}"\nchannel = "{CHANNEL}"\nowner = "{ADA.id}"\n'
            f'prompt = "{story_tasks.ALERT}"\nmax_per_hour = 1000\n'
        )

    @property
    def roots(self) -> list[Message]:
        """Each thread's first message, newest first."""
        return [each for each in reversed(self.slack.messages) if not each.thread_ts and not each.recipient]

    def messages(self, thread: str, user: str | None = None) -> list[Message]:
        return [each for each in self.slack.thread(CHANNEL, thread) if each.recipient in (None, user)]

    def waiting_card(self, thread: str) -> Message | None:
        """The card or question that waits for someone's click."""
        return next(filter(is_waiting, self.messages(thread)), None)

    def is_busy(self, thread: str) -> bool:
        """Whether a run is under way, or a mention has had no answer yet."""
        messages = self.messages(thread)
        if any("stop" in message.buttons for message in messages):
            return True
        return bool(messages) and not messages[-1].from_bot and self._mention in messages[-1].text

    def pulls(self, thread: str) -> list[Pull]:
        """The pull requests that the bot has linked in a thread, newest first."""
        said = " ".join(message.content for message in self.messages(thread) if message.from_bot)
        return [pull for pull in reversed(self.repo.pulls) if re.search(rf"{re.escape(pull.url)}\b", said)]

    async def post(
        self, user: str, text: str, thread: str | None, files: Mapping[str, bytes], *, mention: bool = True
    ) -> str:
        """Returns the thread, which is a new one if none is given."""
        for account in self.slack.users.values():
            text = re.sub(rf"(?i)(?<![\w<])@{account.name}(?![\w/-])", f"<@{account.id}>", text)
        if mention and self._mention not in text:
            text = f"{self._mention} {text}"
        message = await self.slack.say(CHANNEL, user, text, thread_ts=thread, files=files)
        return message.thread_ts or message.ts

    @property
    def _mention(self) -> str:
        return f"<@{self.slack.bot_user}>"


def is_waiting(message: Message) -> bool:
    return any(button.startswith(("approve", "answer_")) for button in message.buttons)


async def _copy(github: GitHubStandin, source: Path) -> Repository:
    folder = source.resolve()
    if not os.access(folder, os.R_OK) or not folder.is_dir():
        raise ConfigError(f"--repo {source} is not a readable folder. Give a git repository or a project.")
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", folder.name.removesuffix(".git")).strip("-")[:100] or "project"
    try:
        branch = await checked_out(folder)
        if branch is None:
            await asyncio.to_thread(_check_size, folder)
        repo = await github.add_repository(f"local/{name}", folder, default_branch=branch or "main")
        if await repo.git("ls-tree", repo.default_branch):
            return repo
    except (GitFailed, OSError) as error:
        raise ConfigError(f"--repo {source} cannot be copied: {error}") from None
    raise ConfigError(f"--repo {source} holds no files. Give a project's folder, or leave the option out.")


def _check_size(folder: Path) -> None:
    files = size = 0
    for parent, _, names in os.walk(folder):
        files += len(names)
        size += sum(Path(parent, name).lstat().st_size for name in names)
        if files > MAX_FOLDER_FILES or size > MAX_FOLDER_MB * 10**6:
            raise ConfigError(
                f"--repo {folder} is no git repository, and holds over {MAX_FOLDER_FILES:,} files or "
                f"{MAX_FOLDER_MB:,} MB. Give one project's folder."
            )
