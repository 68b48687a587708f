"""What a thread has done on GitHub, as its permits record it. Nothing here asks GitHub."""

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from bot.store.tables import Permit, Thread


async def latest_pull_request(session: AsyncSession, thread: Thread) -> Permit | None:
    """The newest that the thread opened, on this branch or an earlier one."""
    opened = select(Permit).filter_by(thread_id=thread.id, kind="pull_request", state="succeeded")
    return await session.scalar(opened.order_by(Permit.created_at.desc()).limit(1))


async def present_pull_request(session: AsyncSession, thread: Thread) -> Permit | None:
    """The one that the thread opened for its present branch."""
    permit = await latest_pull_request(session, thread)
    return permit if permit and permit.action["branch"] == (thread.lineage or {}).get("branch") else None


async def pull_request_link(session: AsyncSession, thread: Thread) -> str | None:
    """The present one, as mrkdwn."""
    permit = await present_pull_request(session, thread)
    return f"<{permit.evidence['url']}|pull request #{permit.evidence['number']}>" if permit else None


async def failed_publish(session: AsyncSession, thread: Thread, run_id: str | None = None) -> Permit | None:
    """The step at which the latest approved publish stopped, in the thread or in one of its runs."""
    tried = select(Permit).where(
        Permit.thread_id == thread.id,
        Permit.kind.in_(["commit", "push", "pull_request"]),
        Permit.state.in_(["succeeded", "failed", "unknown"]),
        *([Permit.run_id == run_id] if run_id else []),
    )
    permits = list(await session.scalars(tried.order_by(Permit.created_at.desc()).limit(3)))
    failed = [permit for permit in permits if permit.call == permits[0].call and permit.state != "succeeded"]
    return min(failed, key=lambda permit: permit.position, default=None)
