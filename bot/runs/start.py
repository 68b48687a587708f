"""Starting a run: whose access, which repository, and a workspace that is up to date."""

import time
from collections.abc import Iterator

from sqlalchemy import select

from bot.runs.active import ActiveRun
from bot.runs.prompt import instructions
from bot.runs.reporter import WORKING
from bot.runs.requests import joined
from bot.runs.saved import store_checkpoint
from bot.runs.target import Target, Targets, new_branch, title_of
from bot.runs.toolkit import Toolkit
from bot.runs.upstream import catch_up
from bot.slack.text import escape, plain_request
from bot.store import blobs
from bot.store.tables import InboxItem, Json, User
from bot.store.threads import Change
from github_ops import NotInstalled

INSTRUCTIONS_BLOB = "instructions"
EARLIER_REQUESTS = 10


async def start(active: ActiveRun, toolkit: Toolkit) -> None:
    """Safe to repeat. Raises an explained error if the run may not, or cannot, go ahead."""
    services, run = active.services, active.run
    async with active.claim.read() as session:
        requests = [_typed(active, mention) for mention in await joined(session, run)]
    if repo := active.thread.repo:
        login: str | None = await services.access.require(run.requester, repo, "read")
    elif run.purpose == "task" and not active.thread.settled:
        login = await _settle(active, requests)
    else:
        login = None
    title = title_of("\n".join(requests), active.thread.repo) if run.purpose == "task" else ""
    prompt = news = ""
    contained = False
    if run.purpose == "task":
        active.reporter.status("Preparing the workspace…")
        contained = (await active.box()).sandbox.contained
        if active.thread.lineage and active.thread.lineage["published"]:
            news = (await catch_up(active, title)).news
        prompt = await _prompt(active, toolkit)
        active.reporter.status(WORKING)
    async with active.change() as change:
        run = active.run
        run.login, run.started_at = login, time.time()
        run.memo = run.memo | {"title": title, "tree": (change.thread.lineage or {}).get("tree")}
        if news:
            change.note(news)
        if prompt:
            await blobs.put(
                change.session, change.thread.id, INSTRUCTIONS_BLOB, prompt.encode(errors="replace")
            )
        await services.journal.run_started(change, run, await _enabled(active, change, toolkit, contained))


def _typed(active: ActiveRun, mention: InboxItem) -> str:
    services = active.services
    return services.mask(plain_request(mention.body.get("text", ""), services.slack.identity.user_id, {}))


async def _settle(active: ActiveRun, requests: list[str]) -> str | None:
    """A request that is refused settles nothing, so the next one may name another repository."""
    services, thread, requester = active.services, active.thread, active.run.requester
    unheard = select(InboxItem).filter_by(thread_id=thread.id, kind="mention", user=requester, state="done")
    async with active.claim.read() as session:
        rows = await session.scalars(unheard.order_by(InboxItem.id.desc()).limit(EARLIER_REQUESTS))
        earlier = [_typed(active, mention) for mention in rows]
    targets = Targets(active.policy, services.github, services.reads)
    target = await targets.find([*requests, *earlier], thread.channel)
    login = checkpoint = None
    if repository := target.repository:
        login = await services.access.require(requester, repository.name, "read")
        branch = new_branch(title_of("\n".join(requests), repository.name))
        checkout = active.workspace.checkout(repository.name)
        checkpoint = await checkout.begin(target.base or repository.default_branch, branch)
    async with active.change() as change:
        change.thread.settled = True
        if checkpoint:
            change.thread.repo = checkpoint.lineage.repo
            await store_checkpoint(change, checkpoint)
        for caveat in _caveats(active, target):
            services.outbox.say(change, f":warning: {escape(caveat)}")
            change.note(caveat)
    return login


def _caveats(active: ActiveRun, target: Target) -> Iterator[str]:
    """What people should know before the work, not after it."""
    repository = target.repository
    if target.missing:
        instead = f"on this channel's {repository.name} instead" if repository else "with no repository"
        yield f"{NotInstalled(target.missing)} This thread works {instead}."
    if repository is None:
        return
    if repository.archived:
        yield f"{repository.name} is archived, so I can read it but not publish to it."
    rule = active.policy.repo(repository.name).approval_rule
    people = rule.approvers or ()
    is_listed = not people or active.run.requester in people or any(id.startswith("S") for id in people)
    if active.thread.channel.startswith("D") and (
        rule.second_person or rule.approvals_needed > 1 or not is_listed
    ):
        yield (
            f"Cards for {repository.name} need someone else's approval, and nobody else can see this "
            "conversation. For work that needs one, ask me in a channel."
        )


async def _prompt(active: ActiveRun, toolkit: Toolkit) -> str:
    extra = [toolkit.skills(active.policy).prompt, active.policy.agent.instructions]
    if not active.thread.repo:
        return instructions(repo=None, base="", guide=None, template=None, extra=extra)
    checkout, checkpoint = active.workspace.checkout(), await active.workspace.stored()
    return instructions(
        repo=active.thread.repo,
        base=checkpoint.lineage.base,
        guide=await checkout.instructions(checkpoint),
        template=await checkout.pull_request_template(checkpoint),
        extra=extra,
    )


async def _enabled(active: ActiveRun, change: Change, toolkit: Toolkit, contained: bool) -> Json:
    policy = active.policy
    user = await change.session.scalar(select(User).filter_by(id=active.run.requester))
    allowed = user if policy.standing_preferences else None
    enabled = {
        "purpose": active.run.purpose,
        "github_login": active.run.login,
        "policy_digest": policy.digest,
        "auto_push": bool(allowed and allowed.auto_push),
        "auto_pr": bool(allowed and allowed.auto_pr),
    }
    if active.run.purpose != "task":
        return enabled
    return enabled | {
        "model": toolkit.model.name,
        "sandbox": active.services.settings.sandbox,
        "contained": contained,
        "preset": policy.rules(contained).preset,
        "network_allow": list(policy.network.allow),
        "skills": list(policy.agent.skills),
        "mcp_servers": list(policy.mcp),
    }
