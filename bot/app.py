"""Building the bot, running it, and draining it. Each part is built here, and given only what it uses."""

import asyncio
import contextlib
import gc
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial

import structlog

from agent.models import Model
from bot.chat.outbox import Outbox
from bot.chat.progress import LiveUpdates
from bot.chat.renames import Renames
from bot.chat.service import Chat
from bot.config import PolicyFile, Settings
from bot.engine.fence import Fence
from bot.engine.jobs import Jobs
from bot.engine.queues import Queues
from bot.engine.routines import Routine, Routines
from bot.engine.workers import Fleet
from bot.gate import Approvals, Gate
from bot.gate.restore import Restore
from bot.inbox.inbox import Attend, Courier
from bot.preflight import check_github, check_sandbox, configured_model, take_cgroups, warm_model
from bot.receipts import Ledger
from bot.runs.advance import Advance
from bot.runs.slots import Slots
from bot.runs.toolkit import Toolkit
from bot.slack.api import Slack
from bot.slack.chat import SlackChat
from bot.slack.delivery import Delivery
from bot.slack.listeners import AlertTriggers, Listeners
from bot.slack.progress import ProgressUpdates, UpdateBudget
from bot.slack.render import render
from bot.slack.socket import socket_mode
from bot.store import Database, database_url, shares
from bot.store.home import own_home
from bot.store.threads import Threads
from bot.telemetry import Telemetry
from bot.tools.call import Call, Calls
from bot.tools.registry import TOOLS
from bot.tools.sources import Sources
from bot.triggers.alerts import Alerts
from bot.triggers.schedules import Scheduled
from bot.triggers.watcher import Watcher
from bot.web.health import Health
from bot.web.server import Site, listening
from bot.wiring import Wiring
from bot.workspace.cleanup import Cleanup
from bot.workspace.disk_space import DiskSpace
from bot.workspace.pool import SandboxPool
from github_ops import GitHubApp, Repositories
from policies import mask

log = structlog.get_logger()

HOUSEKEEPING = timedelta(minutes=1)
RULE_CHECK = timedelta(minutes=15)
SAVING_SECONDS = 10.0  # at shutdown, for checkpoints and for messages that wait
CLOSING_SECONDS = 3.0


async def serve(settings: Settings, stop: asyncio.Event) -> None:
    """Runs until `stop` is set, then drains."""
    policy = PolicyFile(settings.config, settings)
    async with AsyncExitStack() as stack:
        worker = stack.enter_context(own_home(settings.home))
        telemetry = stack.enter_context(contextlib.closing(Telemetry(settings)))
        database, ledger, slack, github = await _connect(stack, settings, worker)
        await check_sandbox(settings, policy.current)
        model = configured_model(settings, policy.current)

        queues, fence = Queues(database, worker), Fence(settings.worker_timeout.total_seconds())
        threads = Threads(database, queues, worker)
        fleet = Fleet(threads, fence, settings.worker_timeout.total_seconds(), queues)
        wiring = _wire(
            Wiring(settings, policy, telemetry, database, ledger, slack, github, threads, fence), model
        )
        build = wiring.build
        build(UpdateBudget).workers = lambda: fleet.size
        build(Toolkit).skills(policy.current)
        stack.push_async_callback(build(Toolkit).close)
        advance = build(Advance)
        jobs = Jobs(threads, {"attend": build(Attend), "advance": advance}, build(Delivery).say_stalled)
        fleet.on_recovery = jobs.database_is_back
        routines = Routines(queues, _routines(wiring, queues))

        await build(Renames).load()
        await build(Restore).fail_safe()
        await fleet.heartbeat()
        under_way = await advance.restore_queue()
        await queues.launch()
        stack.push_async_callback(queues.stop)
        stack.push_async_callback(_within, CLOSING_SECONDS, fleet.leave)
        stack.callback(asyncio.create_task(fleet.keep_alive()).cancel)
        stack.push_async_callback(_drain, settings, advance, jobs, fleet)
        await queues.enqueue_here({*(("advance", id) for id in under_way), *await fleet.due()})
        await fleet.adopt()
        await routines.revive()
        for loop in (
            build(ProgressUpdates).run(),
            build(DiskSpace).keep_room(),
            fleet.watch(jobs.busy, routines),
        ):
            stack.callback(asyncio.create_task(loop).cancel)

        events = build(Listeners).app(settings.slack_signing_secret)
        health = Health(lambda: fleet.problem, lambda: slack.token_refused)
        telemetry.slack_connected.set_function(lambda: health.slack_problem() is None)
        if token := settings.slack_app_token:
            health.socket_is_open = await stack.enter_async_context(socket_mode(events, token))
        site = build(Site).app(None if settings.slack_app_token else events, health.problem)
        await stack.enter_async_context(listening(site, settings))
        await warm_model(model)
        jobs.may_advance.set()
        gc.freeze()  # the libraries' objects stay for good, and scanning them would stall the loop
        log.info(
            "Sayso is ready",
            worker=worker,
            url=settings.base_url,
            sandbox=settings.sandbox,
            model=settings.model,
        )
        await stop.wait()
        log.info("draining")


async def _connect(
    stack: AsyncExitStack, settings: Settings, worker: str
) -> tuple[Database, Ledger, SlackChat, GitHubApp]:
    """Opens and checks each outside thing, so that a wrong setting stops the start and not a request."""
    url = database_url(settings.home, settings.database_url)
    # By this name the other workers find, and end, the connections of one that has gone silent.
    database = Database(url.update_query_dict({"application_name": worker}) if settings.database_url else url)
    stack.push_async_callback(database.close)
    await database.migrate()
    ledger = await Ledger.open(database, settings)
    slack = SlackChat(settings.slack_bot_token, settings.slack_api_url)
    stack.push_async_callback(slack.close)
    github = await stack.enter_async_context(contextlib.aclosing(settings.github_app()))
    await slack.connect()
    await check_github(github)
    return database, ledger, slack, github


def _wire(wiring: Wiring, model: Model) -> Wiring:
    """Adds what cannot be built from its arguments' types alone."""
    build, settings, policy = wiring.build, wiring.build(Settings), wiring.build(PolicyFile)
    wiring.bind(Model, model)
    wiring.bind(Chat, build(SlackChat))
    wiring.bind(Slack, build(SlackChat))
    wiring.bind(Outbox, Outbox(partial(mask, known=settings.secrets()), render))
    wiring.bind(AlertTriggers, build(Alerts))
    wiring.bind(Courier, build(Delivery))
    wiring.bind(LiveUpdates, build(ProgressUpdates))
    wiring.bind(Repositories, Repositories(settings.home / "git"))
    wiring.bind(Slots, Slots(lambda: policy.current.limits.max_concurrent_runs))
    wiring.bind(Calls, partial(Call, build(Gate), build(Approvals), build(SlackChat), build(Sources)))
    wiring.bind(Toolkit, Toolkit([build(tool) for tool in TOOLS]))
    build(SandboxPool).cgroups = take_cgroups(settings)
    build(SandboxPool).count_overrun = build(Telemetry).sandbox_overran
    return wiring


def _routines(wiring: Wiring, queues: Queues) -> dict[str, Routine]:
    """Housekeeping never prunes receipts, or the diffs that they name."""
    build, policy = wiring.build, wiring.build(PolicyFile)
    housekeeping: list[Callable[[], Awaitable[None]]] = [
        build(Cleanup).sandboxes,
        build(Cleanup).git,
        partial(shares.erase_expired, build(Database)),
        lambda: queues.prune(policy.current.retention.workflows),
    ]
    return {
        "housekeeping": Routine(lambda: min(HOUSEKEEPING, policy.current.retention.workflows), housekeeping),
        "rules": Routine(lambda: RULE_CHECK, [build(Renames).check_rules]),
        "watching": Routine(lambda: policy.current.limits.watch_interval, [build(Watcher).poll]),
        "triggers": Routine(
            lambda: min(HOUSEKEEPING, policy.current.limits.watch_interval), [build(Scheduled).keep_up]
        ),
    }


async def _drain(settings: Settings, advance: Advance, jobs: Jobs, fleet: Fleet) -> None:
    """Commands and writes get time to finish. Runs halt at their next step, and resume later."""

    async def save_and_post() -> None:
        at_rest = [id for id in advance.workspaces.pool.awake if not jobs.is_running("advance", id)]
        await asyncio.gather(*map(advance.put_to_sleep, at_rest), return_exceptions=True)
        while any(job == "attend" for job, _ in await fleet.due()):
            await asyncio.sleep(0.05)

    advance.interrupts.drain()
    await jobs.close(["advance"], settings.drain_timeout.total_seconds())
    await _within(SAVING_SECONDS, save_and_post)
    await jobs.close(["attend"], 0)
    await _within(CLOSING_SECONDS, advance.workspaces.builds.cancel_all)
    await _within(CLOSING_SECONDS, advance.workspaces.pool.stop_all)


async def _within(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    """At shutdown a failure changes nothing: the next start recovers as it would from a crash."""
    with contextlib.suppress(Exception):
        async with asyncio.timeout(seconds):
            await work()
