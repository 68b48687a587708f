"""Each test's world ends by comparing the stand-ins' ledgers with the receipts: see `tests.world`."""

from tests.world.fixtures import *  # noqa: F403
