import itertools
import json
from contextlib import AsyncExitStack

import pytest

from agent.sandboxes import BubblewrapSandbox
from bot.workspace.checkout import Checkout, Checkpoint, Lineage, Plan
from github_ops import Operation, Repositories, writes
from tests.github_ops.fixtures import AUTHOR, BOT, BRANCH, REPO, app, github, repo

__all__ = ["app", "github", "repo"]


class Thread:
    """Uses a checkout as the bot does. The state goes through JSON each time that it is stored."""

    def __init__(self, app, folders, stack):
        self.app, self._folders, self._stack = app, folders, stack

    def new_worker(self, **options):
        """From now on, the host's disk is one that has never seen this work."""
        self.checkout = Checkout(self.app, Repositories(next(self._folders)), REPO, "thread", **options)

    async def new_sandbox(self, **options):
        self.sandbox = BubblewrapSandbox(**options)
        self._stack.push_async_callback(self.sandbox.destroy)
        await self.sandbox.start()

    async def start(self, base="main", **options):
        self.new_worker(**options)
        self.store(await self.checkout.begin(base, BRANCH))
        await self.rebuild()
        return self

    async def rebuild(self, **options):
        await self.new_sandbox(**options)
        await self.checkout.build(self.sandbox, self.state)
        await self.checkout.restore(self.sandbox, self.state)

    def store(self, state):
        self.state = Checkpoint(
            Lineage.from_json(json.loads(json.dumps(state.lineage.to_json()))), state.bundle
        )

    async def sh(self, command):
        done = await self.sandbox.exec(f"set -e; {command}")
        assert done.exit_code == 0, done.stderr
        return done.stdout.decode()

    async def save(self, command=None):
        if command:
            await self.sh(command)
        saved = await self.checkout.checkpoint(self.sandbox, self.state)
        self.store(saved.state or self.state)
        return saved

    async def take(self, merging):
        merged = await merging
        self.store(merged.state)
        await self.checkout.align(self.sandbox, self.state)
        return merged

    async def absorb(self):
        return await self.take(self.checkout.absorb(self.state))

    async def sync(self):
        return await self.take(self.checkout.sync(self.state))

    async def propose(self, command=None, **options):
        await self.save(command)
        options = {"message": "Fix it", "author": AUTHOR, "committer": BOT, **options}
        return await self.checkout.propose(self.state, **options)

    def commit(self, proposal):
        self.store(self.state.committed(proposal.plan, proposal.bundle))

    async def push(self, proposal):
        plan = Plan.from_json(json.loads(json.dumps(proposal.plan.to_json())))
        staging = await self.checkout.stage(plan, proposal.bundle)
        async with self.app.token(REPO, plan.operation) as token:
            await writes.push(token, staging, branch=plan.branch, old=plan.old, new=plan.new)

    async def publish(self, command=None, **options):
        proposal = await self.propose(command, **options)
        await self.push(proposal)
        self.commit(proposal)
        self.store(self.state.pushed(proposal.plan))
        return proposal

    async def open_pull_request(self):
        async with self.app.token(REPO, Operation.OPEN_PULL_REQUEST) as token:
            await writes.open_pull_request(token, branch=BRANCH, base="main", title="Fix", body="")


@pytest.fixture
async def unstarted(app, tmp_path):
    async with AsyncExitStack() as stack:
        yield Thread(app, (tmp_path / f"worker-{number}" for number in itertools.count()), stack)


@pytest.fixture
async def thread(unstarted, repo):
    return await unstarted.start()
