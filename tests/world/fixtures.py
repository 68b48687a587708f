"""The fixtures. A folder of tests takes them with `from tests.world.fixtures import *` in its conftest.py."""

import shutil
from contextlib import AsyncExitStack

import pytest

from tests.world import ForkServer, World

__all__ = ["forks", "make_world", "pytest_runtest_makereport", "world"]

WORLDS = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def forks():
    with ForkServer() as forks:
        yield forks


@pytest.fixture
async def make_world(request, forks):
    """`await make_world(**options)`. With `forked=False` the bot is a plain subprocess."""
    async with AsyncExitStack() as stack:

        async def make_world(*, forked=True, **options):
            if not shutil.which("bwrap") and "SAYSO_SANDBOX" not in (options.get("env") or {}):
                pytest.skip("bubblewrap is not installed")
            world = await stack.enter_async_context(World(forks if forked else None, **options))
            request.node.stash.setdefault(WORLDS, []).append(world)
            return world

        yield make_world


@pytest.fixture
async def world(request, make_world):
    marks = reversed(list(request.node.iter_markers("world")))
    return await make_world(**{name: value for mark in marks for name, value in mark.kwargs.items()})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call":
        report.sections += [("the world", world.report()) for world in item.stash.get(WORLDS, ())]
    return report
