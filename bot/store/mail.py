"""Finding what waits in a thread's inbox and outbox."""

from sqlalchemy import select

from bot.store.database import Session
from bot.store.tables import InboxItem, OutboxItem, Run, Thread


async def received(session: Session, **equal: str) -> list[InboxItem]:
    """The items whose columns have these values, the first that is due first."""
    return list(
        await session.scalars(select(InboxItem).filter_by(**equal).order_by(InboxItem.due_at, InboxItem.id))
    )


async def unheard(session: Session, run: Run) -> list[InboxItem]:
    """The run's requests that have not reached the model yet, in the order in which they were written."""
    items = await received(session, thread_id=run.thread_id, state="joined", run_id=run.id)
    return sorted(items, key=lambda item: float(item.body["ts"]))


async def request_keys(session: Session, thread_id: str) -> set[str]:
    """Of the thread's messages that reach the model as requests."""
    requests = select(InboxItem.key).where(InboxItem.thread_id == thread_id, InboxItem.state != "done")
    return set(await session.scalars(requests))


async def outgoing(session: Session, thread_id: str, key: str) -> OutboxItem | None:
    return await session.scalar(select(OutboxItem).filter_by(thread_id=thread_id, key=key))


async def posted_at(session: Session, thread: Thread, key: str) -> str | None:
    """The message's timestamp. None until it is posted, and once another worker has the thread."""
    posted = select(OutboxItem.ts).filter_by(thread_id=thread.id, key=key)
    return await session.scalar(
        posted.join(Thread, Thread.id == OutboxItem.thread_id).where(Thread.epoch == thread.epoch)
    )


async def deliverable(session: Session, thread_id: str) -> list[OutboxItem]:
    """What may go next: the first waiting post of each channel, then updates, those of progress last."""
    waiting = select(OutboxItem).where(
        OutboxItem.thread_id == thread_id, OutboxItem.delivered < OutboxItem.revision
    )
    posts: dict[str | None, OutboxItem] = {}
    updates = []
    for item in await session.scalars(waiting.order_by(OutboxItem.id)):
        if item.ts:
            updates.append(item)
        else:
            posts.setdefault(item.body["channel"], item)
    return [*posts.values(), *sorted(updates, key=lambda item: item.body["kind"] == "progress")]
