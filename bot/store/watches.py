"""The pull requests that threads follow."""

import time

from sqlalchemy import select

from bot.store.database import Session
from bot.store.tables import Permit, Run, Seen, Thread, Watch, Worker
from bot.store.threads import Change


async def start(change: Change, owner: str, number: int, url: str) -> None:
    """Also starts again, with no rounds used. What has had a run does not get another."""
    seen = Seen()
    if earlier := await change.session.get(Watch, change.thread.id):
        seen = Seen(answered=earlier.seen.answered) if earlier.url == url else seen
        await change.session.delete(earlier)  # `merge` would keep its values where the new row has defaults
        await change.session.flush()
    change.session.add(Watch(thread_id=change.thread.id, owner=owner, number=number, url=url, seen=seen))


def end(watch: Watch) -> None:
    watch.ended_at = time.time()


async def polled_by(session: Session, worker: str) -> list[tuple[Watch, str]]:
    """Each with its repository: those of this worker's threads, and of threads that have no worker."""
    ours = (Thread.worker == worker) | Thread.worker.not_in(select(Worker.id))
    live = (
        select(Watch, Thread.repo).join(Thread, Thread.id == Watch.thread_id).where(Watch.ended_at.is_(None))
    )
    return [(watch, repo) for watch, repo in await session.execute(live.where(ours)) if repo]


async def live(session: Session, limit: int, **equal: str) -> list[tuple[Watch, Thread]]:
    """The latest to change first."""
    rows = select(Watch, Thread).filter_by(ended_at=None, **equal).join(Thread, Thread.id == Watch.thread_id)
    return [
        (watch, thread)
        for watch, thread in await session.execute(rows.order_by(Watch.changed_at.desc()).limit(limit))
    ]


async def pushed_commits(session: Session, thread_id: str) -> set[str]:
    """Also those whose push is still under way."""
    pushes = select(Permit.action).filter_by(thread_id=thread_id, kind="push")
    return {action["new"] for action in await session.scalars(pushes)}


async def asked_since(session: Session, thread_id: str, since: float) -> str | None:
    """Someone whose mention has started a run since then."""
    runs = select(Run.requester).filter_by(thread_id=thread_id, origin="mention", purpose="task")
    return await session.scalar(runs.where(Run.created_at > since).limit(1))
