"""What is remembered of the operator's triggers: whether each is paused, and when it has fired."""

import time
from dataclasses import asdict

from sqlalchemy import delete, select
from sqlalchemy.dialects import postgresql, sqlite

from bot.store.database import Session
from bot.store.tables import EndStatus, Firing, InboxItem, Run, TriggerState

KEPT_SECONDS = 400 * 86400  # so that three failures of a quarterly schedule are seen together


async def lock(session: Session, name: str, definition: str) -> TriggerState:
    """Its row, held until the transaction ends. A trigger whose definition has changed starts afresh."""
    insert = sqlite.insert if session.get_bind().dialect.name == "sqlite" else postgresql.insert
    new = TriggerState(name=name, definition=definition)
    await session.execute(insert(TriggerState).values(asdict(new)).on_conflict_do_nothing())
    state = await session.get_one(TriggerState, name, with_for_update=True)
    if state.definition != definition:
        state.definition = definition
        resume(state)
    return state


def resume(state: TriggerState) -> None:
    state.paused_because, state.active_since = "", time.time()


async def pauses(session: Session) -> dict[str, str]:
    return {state.name: state.paused_because for state in await session.scalars(select(TriggerState))}


async def firings(session: Session, name: str, since: float, **equal: str) -> list[Firing]:
    """Newest first."""
    recent = select(Firing).filter_by(trigger=name, **equal).where(Firing.at >= since)
    return list(await session.scalars(recent.order_by(Firing.at.desc())))


async def attempts(session: Session, name: str, since: float, limit: int) -> list[Firing]:
    """The latest firings that were meant to start a run. Newest first."""
    recent = select(Firing).where(
        Firing.trigger == name, Firing.at >= since, Firing.outcome.in_(["started", "failed"])
    )
    return list(await session.scalars(recent.order_by(Firing.at.desc()).limit(limit)))


async def ending_of(session: Session, firing: Firing) -> EndStatus | None:
    """Of the run that it started. None while that is under way. One that got no run has failed."""
    if firing.outcome == "failed":
        return "failed"
    request = await session.scalar(select(InboxItem.state).filter_by(key=firing.key))
    first = select(Run).where(Run.thread_id == firing.thread_id, Run.origin != "mention")
    if run := await session.scalar(first.order_by(Run.created_at).limit(1)):
        return run.ending
    return "failed" if request == "done" else None


async def forget_old(session: Session, names: list[str]) -> None:
    await session.execute(delete(TriggerState).where(TriggerState.name.not_in(names)))
    passed_over = Firing.outcome.in_(["folded", "capped"]) & (Firing.at < time.time() - 86400)
    await session.execute(delete(Firing).where(passed_over | (Firing.at < time.time() - KEPT_SECONDS)))
