"""Finding permits. `bot.gate.journal` moves them along, since each move is also a receipt's entry."""

from sqlalchemy import ColumnElement, select

from bot.store.database import Session
from bot.store.tables import Permit, Run, Thread

NEXT_COMMAND = "next"  # the call of a network permit that waits for the next command


async def find(session: Session, **equal: str) -> list[Permit]:
    """Those whose columns have these values, in the order in which they were proposed."""
    return list(
        await session.scalars(select(Permit).filter_by(**equal).order_by(Permit.position, Permit.created_at))
    )


async def within_call(session: Session, thread_id: str, call: str) -> list[Permit]:
    """A tool call's own permits, and those of its files and its network."""
    return await _where(session, Permit.thread_id == thread_id, Permit.call.startswith(call, autoescape=True))


async def unfinished(session: Session, run_id: str) -> list[Permit]:
    """Those of the run's tool calls that have no outcome. A cloud sandbox's, for one, outlive the run."""
    of_a_call = Permit.call.startswith(run_id, autoescape=True) | (Permit.call == NEXT_COMMAND)
    return await _where(
        session, Permit.run_id == run_id, of_a_call, Permit.state.in_(["proposed", "authorised", "started"])
    )


async def latest_pull_request(session: Session, thread: Thread) -> Permit | None:
    """The newest that the thread opened, on this branch or an earlier one of the same repository."""
    opened = select(Permit).filter_by(thread_id=thread.id, kind="pull_request", state="succeeded")
    permit = await session.scalar(opened.order_by(Permit.created_at.desc()).limit(1))
    return permit if permit and permit.action["repo"] == thread.repo else None


async def present_pull_request(session: Session, thread: Thread) -> Permit | None:
    """The one that the thread opened for its present branch."""
    permit = await latest_pull_request(session, thread)
    return permit if permit and permit.action["branch"] == (thread.lineage or {}).get("branch") else None


async def failed_publish(session: Session, thread: Thread, run_id: str | None = None) -> Permit | None:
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


async def has_undone(session: Session, card_id: str) -> bool:
    """Whether a run that was to undo the card has done all of its actions."""
    undoing = select(Run.id).filter_by(undoes=card_id)
    tried = await _where(session, Permit.run_id.in_(undoing), Permit.kind != "upload")
    return bool({permit.run_id for permit in tried} - {p.run_id for p in tried if p.state != "succeeded"})


async def _where(session: Session, *conditions: ColumnElement[bool]) -> list[Permit]:
    return list(await session.scalars(select(Permit).where(*conditions).order_by(Permit.position)))
