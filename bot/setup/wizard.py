"""The steps of `sayso init`. Each keeps what already works, and asks only for the rest."""

import asyncio
import os
import webbrowser
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from agent.models.suggested import ANTHROPIC_MODEL
from bot.config import Policy, Settings, load_policy, parse_policy
from bot.config.files import read_text
from bot.config.settings import VARIABLES
from bot.config.values import names_a_secret, parse_channel, parse_login, parse_repo, parse_user
from bot.setup import github, slack
from bot.setup.checks import Check
from bot.setup.first_policy import first_policy
from bot.setup.github_creation import create_app
from bot.setup.model import check_model
from bot.setup.saved import SavedVariables, write_file
from bot.setup.terminal import Terminal, show
from bot.setup.toolchains import Toolchain, find_toolchains
from github_ops.onboarding import CreatedApp

Checker = Callable[[Settings], Coroutine[Any, Any, list[Check]]]

# Providers that sign in some other way than by NAME_API_KEY, and the variables that they use.
_SIGN_INS = {
    "CODER": ("CODER_URL", "CODER_SESSION_TOKEN"),
    "AZURE": ("AZURE_API_BASE", "AZURE_API_KEY"),
    "AZURE_AI": ("AZURE_AI_API_BASE", "AZURE_AI_API_KEY"),
    "BEDROCK": (),
    "VERTEX_AI": (),
    "OLLAMA": (),
    "OLLAMA_CHAT": (),
}


@dataclass(frozen=True)
class Choices:
    """What the command line has answered already."""

    model: str = ""
    channel: str = ""
    repo: str = ""
    users: Mapping[str, str] = field(default_factory=dict)
    force: bool = False
    browser: bool = True
    port: int = 0

    @property
    def has_policy(self) -> bool:
        return bool(self.repo or self.channel or self.users)


class Wizard:
    def __init__(self, terminal: Terminal, choices: Choices) -> None:
        self._terminal = terminal
        self._choices = choices
        self._saved = SavedVariables(force=choices.force)

    def run(self) -> None:
        self._slack()
        self._github()
        self._model()
        self._saved.adopt(self._saved.from_environment(VARIABLES))
        self._policy()
        if self._saved.kept:
            names = ", ".join(sorted(self._saved.kept))
            self._terminal.say(f"\n.env keeps its own {names}. Use --force to replace what it has.")
        if self._saved.shadowed:
            names = " ".join(sorted(self._saved.shadowed))
            self._terminal.say(f"\nYour shell's values would win over .env. Run: unset {names}")
        self._terminal.say("\nDone. Next: `sayso doctor`, then `sayso serve`, both from this folder.")

    def _settle(self, questions: Mapping[str, str], check: Checker) -> None:
        """Tries the values at hand, then asks for new ones until the check passes. Saves only those."""
        terminal = self._terminal
        values = {name: self._saved.get(name) for name in questions}
        ask = terminal.interactive and not all(values.values())
        while True:
            for name, question in questions.items() if ask else ():
                # An empty answer tries the same value again, after a fix on the other side.
                values[name] = terminal.ask(question, secret=name.endswith("_TOKEN")) or values[name]
            if not (problem := self._try(values, check)):
                return self._saved.save(values) if ask else self._saved.adopt(values)
            terminal.reject(problem)
            ask = True

    def _try(self, values: Mapping[str, str], check: Checker) -> str:
        settings = self._saved.settings(values)
        if problems := [text for name, text in settings.problems().items() if name in values]:
            return "\n".join(problems)
        checks = asyncio.run(check(settings))
        show(each for each in checks if not each.failed)
        return "\n".join(f"{each.name}: {each.detail} {each.fix}" for each in checks if each.failed)

    def _slack(self) -> None:
        self._terminal.heading("1. Slack")
        if self._terminal.interactive and not self._saved.get("SLACK_BOT_TOKEN"):
            self._terminal.say(
                f"Open this link, pick your workspace and choose Create:\n\n{slack.creation_link()}\n\n"
                "Then choose Install App, and copy the Bot User OAuth Token."
            )
        self._settle({"SLACK_BOT_TOKEN": "Bot User OAuth Token (xoxb-...)"}, slack.check_bot_token)
        if not self._saved.get("SLACK_APP_TOKEN"):
            if self._saved.get("SLACK_SIGNING_SECRET"):
                return  # events come over HTTP
            self._terminal.say("Under Basic Information > App-Level Tokens, make one with connections:write.")
        self._settle({"SLACK_APP_TOKEN": "App-level token (xapp-...)"}, slack.check_events)

    def _github(self) -> None:
        terminal = self._terminal
        terminal.heading("2. GitHub")
        absent = terminal.interactive and not self._saved.get("GITHUB_APP_ID")
        if absent and terminal.confirm("Create a GitHub App now? (No: use one that you have)", True):
            owner = terminal.ask("Organisation that owns the code (empty: your account)", parse=parse_login)
            settings, port = self._saved.settings(), self._choices.port
            app = asyncio.run(
                create_app(settings, owner, port=port, on_ready=self._open, on_created=self._keep)
            )
            terminal.say(
                f"Created {app.slug}. Install it on your repositories: {app.url}/installations/new\n"
                "So that people can link their accounts, tick Enable Device Flow in its settings. GitHub "
                f"allows that only to {f'members of {owner}' if owner else 'you'}; list others under [users]."
            )
        questions = {"GITHUB_APP_ID": "App ID", "GITHUB_APP_PRIVATE_KEY": "Path of its private key (.pem)"}
        self._settle(questions, github.check_app)

    def _open(self, address: str) -> None:
        port = address.split(":")[2].partition("/")[0]
        self._terminal.say(
            f"Open {address}\nIf your browser is on another machine, first run there: "
            f"ssh -L {port}:127.0.0.1:{port} THIS-MACHINE\nWaiting for GitHub..."
        )
        if self._choices.browser:
            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, address)

    def _keep(self, app: CreatedApp) -> None:
        # The addresses go with the key, so that it is never used against another GitHub.
        self._saved.adopt(self._saved.from_environment(["GITHUB_API_URL", "GITHUB_SERVER_URL"]))
        self._saved.save({"GITHUB_APP_ID": str(app.id), "GITHUB_APP_PRIVATE_KEY": app.private_key})

    def _model(self) -> None:
        terminal, saved = self._terminal, self._saved
        terminal.heading("3. Model")
        name = self._choices.model or saved.get("SAYSO_MODEL")
        ask, typed = terminal.interactive and not name, {}
        while True:
            if ask:
                name = typed["SAYSO_MODEL"] = terminal.ask("Model", default=name or ANTHROPIC_MODEL)
            provider = name.partition("/")[0].upper() if "/" in name else "OPENAI"
            needed = _SIGN_INS.get(provider, (f"{provider}_API_KEY",))
            for variable in needed:
                known = os.environ.get(variable)
                question = f"{variable} (empty: keep it)" if known else variable
                if (ask or not known) and (value := terminal.ask(question, secret=names_a_secret(variable))):
                    os.environ[variable] = typed[variable] = value
            problem = self._try({"SAYSO_MODEL": name}, lambda settings: check_model(settings, Policy()))
            if not problem:
                break
            terminal.reject(problem)
            ask = True
        saved.save(typed)
        saved.adopt({"SAYSO_MODEL": name} | saved.from_environment([*needed, f"{provider}_API_BASE"]))

    def _policy(self) -> None:
        terminal, choices, settings = self._terminal, self._choices, self._saved.settings()
        terminal.heading("4. The first channel and repository")
        path = settings.config
        if path.exists() and not choices.force:
            load_policy(path, settings)
            unused = ", so --repo, --channel and --user did nothing" if choices.has_policy else ""
            terminal.say(f"{path} is kept as it is{unused}. Edit it, or use --force to start it again.")
            return
        repo = choices.repo or terminal.ask("Repository (owner/name or link; empty: later)", parse=parse_repo)
        channel = choices.channel
        if repo:
            self._confirm(lambda: github.check_repository(settings, repo))
            channel = channel or terminal.ask("Its channel (id or link; empty: later)", parse=parse_channel)
        if channel:
            self._confirm(lambda: slack.check_channel(settings, channel, Policy()))
        users = dict(choices.users)
        if not users and (user := terminal.ask("Your Slack member id (empty: later)", parse=parse_user)):
            login = terminal.ask("Your GitHub login", parse=parse_login)
            users = {user: login} if login else {}
        text = first_policy(channel, repo, users, self._toolchains(settings))
        parse_policy(text, path, settings)
        if path.exists():
            write_file(path.with_name(f"{path.name}.bak"), read_text(path), 0o600)
        write_file(path, text, 0o644)
        terminal.say(f"Wrote {path}.")

    def _confirm(self, check: Callable[[], Coroutine[Any, Any, Check]]) -> None:
        """A failure here does not stop the set-up: an installation may wait days for an owner."""
        while True:
            result = asyncio.run(check())
            show([result])
            if not result.failed or not self._terminal.confirm("Check again?", self._terminal.interactive):
                return

    def _toolchains(self, settings: Settings) -> list[Toolchain]:
        if settings.sandbox != "bubblewrap":
            return []
        found = find_toolchains(settings, os.environ.get("PATH", ""))
        for each in found:
            self._terminal.say(f"Found {each.program} in {each.mount or '/usr'}.")
        question = "Let the sandbox read those outside /usr?"
        if any(each.mount for each in found) and not self._terminal.confirm(question, True):
            return [each for each in found if not each.mount]
        return found
