"""Starting a run: whose access, which repository, and a workspace that is up to date."""

import time

from sqlalchemy import select

from bot.runs.active import ActiveRun
from bot.runs.prompt import instructions
from bot.runs.requests import joined
from bot.runs.saved import store_checkpoint
from bot.runs.target import find_target, new_branch
from bot.runs.toolkit import Toolkit
from bot.runs.upstream import catch_up
from bot.slack.blocks import clip
from bot.slack.text import escape, plain_request
from bot.store import blobs
from bot.store.tables import Json, User
from bot.store.threads import Change
from github_ops import NotInstalled

INSTRUCTIONS_BLOB = "instructions"
TITLE_LENGTH = 72


async def start(active: ActiveRun, toolkit: Toolkit) -> None:
    """Safe to repeat. Raises an explained error if the run may not, or cannot, go ahead."""
    services, run = active.services, active.run
    async with active.claim.read() as session:
        mentions = await joined(session, run)
    text = (
        plain_request(mentions[0].body.get("text", ""), services.slack.identity.user_id, {})
        if mentions
        else ""
    )
    title = clip(services.mask(text).strip().partition("\n")[0], TITLE_LENGTH)
    if repo := active.thread.repo:
        login: str | None = await services.access.require(run.requester, repo, "read")
    elif run.purpose == "task" and not active.thread.settled:
        login = await _settle(active, text, title)
    else:
        login = None
    prompt = news = ""
    contained = False
    if run.purpose == "task":
        active.reporter.status("Preparing the workspace…")
        contained = (await active.box()).sandbox.contained
        if active.thread.lineage and active.thread.lineage["published"]:
            news = (await catch_up(active)).news
        prompt = await _prompt(active, toolkit)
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


async def _settle(active: ActiveRun, text: str, title: str) -> str | None:
    """A request that is refused settles nothing, so the next one may name another repository."""
    services = active.services
    target = await find_target(
        text, active.thread.channel, active.policy, services.reads, services.settings.github_server_url
    )
    login = checkpoint = None
    if repository := target.repository:
        login = await services.access.require(active.run.requester, repository.name, "read")
        checkout = active.workspace.checkout(repository.name)
        checkpoint = await checkout.begin(target.base or repository.default_branch, new_branch(title))
    async with active.change() as change:
        change.thread.settled = True
        if checkpoint:
            change.thread.repo = checkpoint.lineage.repo
            await store_checkpoint(change, checkpoint)
        if target.missing:
            notice = (
                f"{NotInstalled(target.missing)} This thread works on the channel's "
                f"{change.thread.repo} instead."
            )
            services.outbox.say(change, f":warning: {escape(notice)}")
            change.note(notice)
    return login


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
