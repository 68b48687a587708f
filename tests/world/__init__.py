"""The real `sayso serve` among stand-ins for Slack, GitHub and the model.

    async def test_a_fix_needs_one_click(world):
        thread = await world.mention("fix add", FIX, call("publish", title="Fix add"), "Fixed.")
        card = await thread.card()
        assert world.github.writes == []
        await thread.click(card, "approve")
        assert "Fixed." in (await thread.reply()).content
        assert [pull.title for pull in world.repo.pulls] == ["Fix add"]

What follows a mention's text is what the model does about it, step by step (see `Playbook`).
`World`'s arguments go in a mark, `@pytest.mark.world(config='policy.preset = "strict"')`, or to the
`make_world` fixture. Faults: `hold = world.faults.hold("git push", after=True)`, then
`await hold.reached()`, `await world.kill()`, `hold.discard()`, `await world.start()`.

Outside pytest:

    with ForkServer() as forks:
        async with World(forks) as world: ...

Every world ends by comparing the stand-ins' ledgers with the receipts.
"""

from bot.demo.standins.model import Call, CutStream, Fault, Reply, call, in_order
from tests.world.forkserver import ForkServer
from tests.world.samples import (
    BYSTANDER,
    CHANNEL,
    COLLEAGUE,
    FILES,
    FIX,
    GUEST,
    LOGINS,
    MONITOR,
    NO_REPO_CHANNEL,
    OUTSIDER,
    PUBLISH,
    REPO,
    REQUESTER,
    RUN_TESTS,
    SHARED_CHANNEL,
    STRANGER,
)
from tests.world.thread import Thread
from tests.world.world import World

__all__ = [
    "BYSTANDER",
    "CHANNEL",
    "COLLEAGUE",
    "FILES",
    "FIX",
    "GUEST",
    "LOGINS",
    "MONITOR",
    "NO_REPO_CHANNEL",
    "OUTSIDER",
    "PUBLISH",
    "REPO",
    "REQUESTER",
    "RUN_TESTS",
    "SHARED_CHANNEL",
    "STRANGER",
    "Call",
    "CutStream",
    "Fault",
    "ForkServer",
    "Reply",
    "Thread",
    "World",
    "call",
    "in_order",
]
