"""Building the bot, running it, and draining it. Every collaborator is made here."""

import asyncio
import contextlib
import gc
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

import structlog

from bot.access import Access
from bot.config import PolicyFile, Settings
from bot.engine.dispatch import Dispatcher
from bot.engine.fence import Fence
from bot.engine.home import own_home
from bot.engine.housekeeping import Housekeeping
from bot.engine.queues import DurableQueues
from bot.engine.workers import Fleet
from bot.gate import Approvals, Gate, Journal
from bot.inbox.attend import Attend
from bot.inbox.clicks import Clicks
from bot.inbox.commands import Commands
from bot.inbox.linking import Linking
from bot.inbox.mentions import Mentions
from bot.inbox.receipts import ReceiptLists
from bot.preflight import check_github, check_sandbox, migrate, warm_model
from bot.receipts import Ledger
from bot.runs.advance import Advance
from bot.runs.interrupts import Interrupts
from bot.runs.requests import Requests
from bot.runs.slots import Slots
from bot.runs.toolkit import Toolkit
from bot.services import Services
from bot.slack.api import Slack
from bot.slack.home import Home
from bot.slack.listeners import Listeners
from bot.slack.outbox import Outbox
from bot.slack.progress import ProgressUpdates, UpdateBudget
from bot.slack.socket import socket_mode
from bot.store import Database, database_url
from bot.store.threads import Threads
from bot.telemetry import Telemetry
from bot.web.server import listening, web_app
from bot.workspace.pool import SandboxPool
from github_ops import DeviceFlow, Reads, Repositories
from policies import mask

log = structlog.get_logger()

SAVING_SECONDS = 10.0  # at shutdown, for checkpoints and for messages that wait
CLOSING_SECONDS = 3.0


async def serve(settings: Settings, stop: asyncio.Event) -> None:
    """Runs until `stop` is set, then drains."""
    policy = PolicyFile(settings.config, settings)
    async with AsyncExitStack() as stack:
        worker = stack.enter_context(own_home(settings.home))
        services, ledger, queues, budget = await _connect(stack, settings, policy, worker)
        toolkit = Toolkit(await warm_model(settings, policy.current))
        toolkit.skills(policy.current)
        stack.push_async_callback(toolkit.close)

        interrupts, pool = Interrupts(), SandboxPool(settings, policy)
        repositories = Repositories(settings.home / "git")
        requests = Requests(services, interrupts)
        slots = Slots(lambda: policy.current.limits.max_concurrent_runs)
        advance = Advance(services, requests, interrupts, slots, toolkit, pool, repositories)
        linking = Linking(services, DeviceFlow(services.github))
        receipts = ReceiptLists(ledger, settings.base_url)
        mentions = Mentions(Commands(services, requests, linking, receipts), requests)
        clicks = Clicks(services, requests, receipts)
        attend = Attend(services, {"mention": mentions, "click": clicks, "link": linking.poll}, budget)
        dispatcher = Dispatcher(services.threads, {"attend": attend, "advance": advance}, services.slack)
        fleet = Fleet(
            services.threads,
            services.gate.fence,
            settings.worker_timeout.total_seconds(),
            queues.register,
        )
        budget.workers = lambda: fleet.size

        await fleet.beat()
        under_way = await advance.restore_queue()
        await queues.start(dispatcher.perform)
        stack.push_async_callback(queues.stop)
        stack.push_async_callback(_within, CLOSING_SECONDS, fleet.leave)
        stack.callback(asyncio.create_task(fleet.keep_alive()).cancel)
        stack.push_async_callback(_drain, settings, advance, dispatcher, fleet)
        for thread_id in under_way:
            queues.run_now("advance", thread_id)
        await fleet.adopt()
        housekeeping = Housekeeping(services, queues, pool, repositories, linking.release_held)
        for routine in (
            services.progress.run(),
            fleet.watch(dispatcher.busy),
            housekeeping.run(),
            linking.watch(),
        ):
            stack.callback(asyncio.create_task(routine).cancel)

        home = Home(services.slack, services.database, policy, services.access)
        listeners = Listeners(services.slack, services.threads, home.show, services.telemetry.event_received)
        events = listeners.app(settings.slack_signing_secret)
        if settings.slack_app_token:
            await stack.enter_async_context(socket_mode(events, settings.slack_app_token))
        site = web_app(services, ledger, None if settings.slack_app_token else events, lambda: fleet.problem)
        await stack.enter_async_context(listening(site, settings))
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
    stack: AsyncExitStack, settings: Settings, policy: PolicyFile, worker: str
) -> tuple[Services, Ledger, DurableQueues, UpdateBudget]:
    """Opens and checks each outside thing, so that a wrong setting stops the start and not a request."""
    telemetry = Telemetry(settings)
    stack.callback(telemetry.close)
    url = database_url(settings.home, settings.database_url)
    # By this name the other workers find, and end, the connections of one that has gone silent.
    database = Database(url.update_query_dict({"application_name": worker}) if settings.database_url else url)
    stack.push_async_callback(database.close)
    await migrate(database)
    ledger = await Ledger.open(database, settings)
    slack = Slack(settings.slack_bot_token, settings.slack_api_url)
    stack.push_async_callback(slack.close)
    github = settings.github_app()
    stack.push_async_callback(github.aclose)
    await slack.connect()
    await check_github(github)
    await check_sandbox(settings, policy.current)

    masked = partial(mask, known=settings.secrets())
    queues, budget, outbox, reads = (
        DurableQueues(database.url, worker),
        UpdateBudget(),
        Outbox(masked),
        Reads(github),
    )
    journal = Journal(ledger, slack, outbox, policy, telemetry)
    services = Services(
        settings=settings,
        policy=policy,
        telemetry=telemetry,
        mask=masked,
        database=database,
        threads=Threads(database, queues, worker),
        slack=slack,
        outbox=outbox,
        progress=ProgressUpdates(slack, budget),
        github=github,
        reads=reads,
        access=Access(database, policy, reads),
        journal=journal,
        approvals=Approvals(journal, outbox, policy, telemetry),
        gate=Gate(journal, telemetry, Fence(settings.worker_timeout.total_seconds())),
    )
    return services, ledger, queues, budget


async def _drain(settings: Settings, advance: Advance, dispatcher: Dispatcher, fleet: Fleet) -> None:
    """Commands and writes get time to finish. Runs halt at their next step, and resume later."""

    async def last_words() -> None:
        at_rest = [id for id in advance.pool.awake if ("advance", id) not in dispatcher.busy]
        await asyncio.gather(
            *map(advance.put_to_sleep, at_rest),
            *(dispatcher.perform(job, id) for job, id in await fleet.due() if job == "attend"),
            return_exceptions=True,
        )

    advance.interrupts.drain()
    await dispatcher.close(settings.drain_timeout.total_seconds())
    await _within(SAVING_SECONDS, last_words)
    await dispatcher.abandon()
    await _within(CLOSING_SECONDS, advance.pool.stop_all)


async def _within(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    """At shutdown a failure changes nothing: the next start recovers as it would from a crash."""
    with contextlib.suppress(Exception):
        async with asyncio.timeout(seconds):
            await work()
