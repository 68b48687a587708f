"""The bot's own `Workspace`, with no bot around it. It can neither post nor pass the gate."""

from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from bot.config import PolicyFile
from bot.store import Database, database_url
from bot.store.threads import Threads
from bot.workspace.lifecycle import Workspaces
from bot.workspace.pool import SandboxPool
from github_ops import Repositories


@asynccontextmanager
async def workspaces(settings, worker):
    """Gives the threads, and a function from a claim to its workspace."""
    policy, database = PolicyFile(settings.config, settings), Database(database_url(settings.home))
    pool, repositories = SandboxPool(settings, policy), Repositories(settings.home / "git")
    async with AsyncExitStack() as stack:
        stack.push_async_callback(database.close)
        await database.migrate()
        github = await stack.enter_async_context(aclosing(settings.github_app()))
        stack.push_async_callback(pool.stop_all)
        workspace_of = Workspaces(pool, repositories, github, policy, None, None, None).of
        yield Threads(database, queues=None, worker=worker), workspace_of
