from tests.faults.databases import postgres_url  # noqa: F401
from tests.world.fixtures import *  # noqa: F403
