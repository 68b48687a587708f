"""The stand-ins, a folder, and the bot's workers."""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bot.demo.standins.clock import Clock, until
from bot.demo.standins.faults import Faults
from bot.demo.standins.github import GitHubStandin, new_private_key
from bot.demo.standins.slack import SlackStandin
from tests.world import contracts, ledgers, samples
from tests.world.config import SAMPLE, as_toml, merged
from tests.world.forkserver import ROOT, spawn_plainly
from tests.world.playbook import FaultyModel, Playbook
from tests.world.samples import CHANNEL, FILES, REQUESTER
from tests.world.thread import Thread
from tests.world.worker import Worker

MALFORMED = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long", "invalid_arguments", "unknown_method")


@cache
def _app_key():
    return new_private_key()


@cache
def _manifest():
    return yaml.safe_load((ROOT / "manifest.yml").read_text())


class World:
    """An async context manager. The Slack app has the scopes and events of manifest.yml.

    forks       a `ForkServer`; without one, each command is a plain subprocess
    config      TOML text or a dictionary, laid over the samples' sayso.toml
    env         more variables for the bot; None removes one
    files       the repository's files, or a folder to copy
    workers     how many; more than one needs SAYSO_DATABASE_URL in `env`
    http        events by signed HTTP rather than Socket Mode
    enterprise  GitHub's REST under /api/v3
    start       whether to start the workers on entry
    check       whether to end with `assert_ledgers_match_receipts` and `assert_slack_is_undisturbed`
    faults      an injector to use in place of a plain `Faults`
    awkward     whether new tokens, pushes and files are late, and Slack's rate limits apply
    """

    def __init__(
        self,
        forks=None,
        *,
        config="",
        env=None,
        files=FILES,
        workers=1,
        http=False,
        enterprise=False,
        start=True,
        check=True,
        faults=None,
        awkward=True,
    ):
        self.faults, self.clock, self.playbook = faults or Faults(), Clock(), Playbook()
        shared, app = {"faults": self.faults, "clock": self.clock, "awkward": awkward}, _manifest()
        scopes, events = (
            app["oauth_config"]["scopes"]["bot"],
            app["settings"]["event_subscriptions"]["bot_events"],
        )
        self.slack = SlackStandin(scopes=scopes, events=events, **shared)
        self.github = GitHubStandin(private_key=_app_key(), enterprise=enterprise, **shared)
        self.model = FaultyModel(self.playbook, self.faults)
        self.env = dict(env or {})
        self.spawn = forks.spawn if forks else spawn_plainly
        self.workers = []
        self.timeout = 60
        self.check = check
        self._config = merged(SAMPLE, config)
        self._files, self._worker_count, self._http, self._start = files, workers, http, start
        self._excused_tokens = set()
        self._numbers = itertools.count()

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-world-")))
            for standin in (self.slack, self.github, self.model):
                await stack.enter_async_context(standin)
            stack.push_async_callback(self.kill)
            self.repo = await samples.populate(self.slack, self.github, self._files)
            self.configure({})
            self._defaults = self._default_environment()
            for _ in range(self._worker_count):
                self.add_worker()
            if self._start:
                await self.start()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, failure, *_):
        async with self._stack:
            self.faults.clear()
            if self.check and not failure:
                await self.stop()
                await self.assert_ledgers_match_receipts()
                self.assert_slack_is_undisturbed()
                assert not (wrong := contracts.github_mismatches(self.github)), f"Unlike GitHub: {wrong}"

    # Setting the scene

    def configure(self, changes):
        """Lay more over sayso.toml. A running bot reloads it in its own time."""
        self._config = merged(self._config, changes)
        (self.folder / "sayso.toml").write_text(as_toml(self._config) + "\n")

    async def add_repository(self, name, files=FILES, **options):
        """One more, to which the sample people have the same access."""
        return await samples.add_repository(self.github, name, files, **options)

    def script(self, text, *steps):
        """What the model does about a request that holds these words."""
        if steps:
            self.playbook.add(text, steps)

    # Talking: the options are those of `SlackStandin.say`

    async def mention(self, text, *steps, user=REQUESTER, channel=CHANNEL, **options):
        self.script(text, *steps)
        return Thread(self, await self.slack.mention(channel, user, text, **options))

    async def dm(self, text, *steps, user=REQUESTER, **options):
        self.script(text, *steps)
        return Thread(self, await self.slack.dm(user, text, **options))

    async def say(self, text, *, user=REQUESTER, channel=CHANNEL, **options):
        """Start a thread without mentioning the bot."""
        return Thread(self, await self.slack.say(channel, user, text, **options))

    async def until(self, condition, what="the condition", timeout=None):
        """Return the condition's first truthy value. Gives up at once if the bot has crashed."""

        def checked():
            value = condition()
            assert value or not all(worker.crashed for worker in self.workers), (
                f"The bot ended before {what}."
            )
            return value

        return await until(checked, what, timeout or self.timeout)

    # The bot's processes; `workers[n]` has the same for one of them, and freeze and thaw

    @property
    def worker(self):
        return self.workers[0]

    @property
    def url(self):
        return self.worker.url

    @property
    def home(self):
        return self.worker.home

    @property
    def log(self):
        return "".join(worker.log for worker in self.workers)

    def add_worker(self):
        """One more, not yet started, with a home of its own."""
        self.workers.append(worker := Worker(self, self.folder / f"worker-{len(self.workers)}"))
        if self._http:
            self.slack.courier.request_urls.append(f"{worker.url}/slack/events")
        return worker

    async def start(self):
        await asyncio.gather(*(worker.start() for worker in self.workers if not worker.running))

    async def stop(self):
        await asyncio.gather(*(worker.stop() for worker in self.workers))

    async def kill(self):
        await asyncio.gather(*(worker.kill() for worker in self.workers))

    async def restart(self, *, kill=False):
        await (self.kill() if kill else self.stop())
        await self.start()

    def environment(self, extra=None):
        variables = {
            **self._defaults,
            "SAYSO_PUBLIC_URL": self.url,
            **self.worker.env,
            **self.env,
            **(extra or {}),
        }
        return {name: str(value) for name, value in variables.items() if value is not None}

    async def sayso(self, *arguments, stdin="", env=None, cwd=None):
        """Run a command with the first worker's settings. Returns a `CompletedProcess`."""
        streams = [self.folder / f"command-{next(self._numbers)}.{name}" for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        process = await self.spawn(arguments, self.environment(env), cwd or self.folder, *streams)
        try:
            code = await asyncio.wait_for(process.wait(), self.timeout + 60)
        finally:
            if process.returncode is None:
                os.kill(process.pid, signal.SIGKILL)
        return subprocess.CompletedProcess(arguments, code, *(path.read_text() for path in streams[1:]))

    # Judging

    async def receipts(self, **wanted):
        """The exported entries, oldest first; for instance `receipts(type="outcome", kind="push")`."""
        export = await self.sayso("audit", "export")
        assert export.returncode == 0, export.stderr
        entries = map(json.loads, export.stdout.splitlines())
        return [entry for entry in entries if wanted.items() <= entry.items()]

    def excuse_live_tokens(self):
        """Tokens are never stored, so those that a killed worker held cannot be revoked."""
        self._excused_tokens |= {token.value for token in self.github.tokens if not token.revoked}

    async def differences(self):
        export = await self.sayso("audit", "export")
        assert export.returncode in (0, 2), export.stderr  # 2: no worker got as far as making a database
        found = ledgers.compare(self.github, self.slack, list(map(json.loads, export.stdout.splitlines())))
        holds_reads = any(worker.running for worker in self.workers)
        live = [
            (token.repositories, token.permissions)
            for token in self.github.tokens
            if not token.revoked
            and (token.can_write or not holds_reads)
            and token.expires_at > self.clock.now()
            and token.value not in self._excused_tokens
        ]
        # Nor can a token whose minting went unanswered, or whose revocation was made to fail.
        struck = [(fault, call.route) for fault in self.faults.planted for call in fault.struck]
        excused = sum(
            route == "DELETE /installation/token" or (fault.after and route.endswith("/access_tokens"))
            for fault, route in struck
        )
        found.tokens_not_revoked = live[excused:]
        if any(worker.killed for worker in self.workers) and not any(
            worker.running for worker in self.workers
        ):
            found.intents_without_outcome = []  # nobody has had the chance to recover them
        return found

    async def assert_ledgers_match_receipts(self):
        """Pushes, pull requests, comments and uploads, one for one and both ways; and every token revoked."""
        deadline = time.monotonic() + 15
        while found := await self.differences():
            may_settle = any(worker.running for worker in self.workers) and time.monotonic() < deadline
            assert may_settle, f"The stand-ins' ledgers and the receipts differ:\n{found}"
            await asyncio.sleep(0.5)

    def assert_slack_is_undisturbed(self):
        """Nothing malformed was sent, no whole channel was pinged, and no link would have unfurled."""
        malformed = [
            (method, answer) for method, answer in self.slack.refusals if answer["error"] in MALFORMED
        ]
        assert not malformed, f"Slack refused {malformed}"
        assert not (invalid := contracts.slack_mismatches(self.faults.calls)), f"The SDK refuses {invalid}"
        broadcasts = [ping for ping in self.slack.pings if ping.target in ("here", "channel", "everyone")]
        assert not broadcasts, f"The bot pinged a channel: {broadcasts}"
        assert not self.slack.unfurls, f"Slack would have unfurled {self.slack.unfurls}"

    def report(self):
        """The latest of what happened, for a failed test."""
        results = [
            f"{seen.role}: {seen.text[:400]!r}" for each in self.model.requests[-1:] for seen in each.messages
        ]
        parts = {
            "Slack": map(repr, self.slack.messages[-25:]),
            "Slack's refusals": map(str, self.slack.refusals[-5:]),
            "The model's last request": results[-6:] + self.model.rejected[-3:],
            "The bot's log": [self.log[-6000:].replace("\\n", "\n").replace('\\"', '"')],
        }
        return "\n".join(f"== {title}\n" + "\n".join(lines) for title, lines in parts.items())

    def _default_environment(self):
        (home := self.folder / "operator").mkdir()
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "LANG": "C.UTF-8",
            "SAYSO_MODEL": "openai/gpt-4o",
            "SAYSO_CONFIG": self.folder / "sayso.toml",
            "SAYSO_DRAIN_TIMEOUT": "3s",
            **self.slack.environment,
            **self.github.environment,
            **self.model.env,
        }
        if self._http:
            del variables["SLACK_APP_TOKEN"]
        if self.env.get("SAYSO_DATABASE_URL"):
            key = Ed25519PrivateKey.generate()
            form = (
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
            variables["SAYSO_SIGNING_KEY"] = key.private_bytes(*form).decode()
        return variables
