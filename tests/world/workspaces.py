"""The bot's own `Workspace`, with no bot around it. It can neither post nor pass the gate."""

from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from bot.config import PolicyFile
from bot.store import Database, database_url
from bot.store.threads import Threads
from bot.workspace.environments.builds import Builds
from bot.workspace.environments.cache import Cache
from bot.workspace.lifecycle import Workspaces
from bot.workspace.pool import SandboxPool
from github_ops import Reads, Repositories


@asynccontextmanager
async def workspaces(settings, worker):
    """Gives the threads, and a function from a claim to its workspace."""
    policy, database = PolicyFile(settings.config, settings), Database(database_url(settings.home))
    cache = Cache(settings)
    pool, repositories = SandboxPool(settings, policy, cache), Repositories(settings.home / "git")
    async with AsyncExitStack() as stack:
        stack.push_async_callback(database.close)
        await database.migrate()
        github = await stack.enter_async_context(aclosing(settings.github_app()))
        stack.push_async_callback(pool.stop_all)
        builds = Builds(cache, pool, github, Reads(github), repositories, policy)
        workspace_of = Workspaces(pool, repositories, github, policy, None, None, None, builds, None).of
        yield Threads(database, queues=None, worker=worker), workspace_of
