"""The one owner of a run's state: queued -> running <-> parked, and from running or queued to ended."""

import time

from sqlalchemy import func, select

from agent.messages import Usage
from bot.store.database import Session
from bot.store.tables import EndStatus, Run, RunState, Thread


def take_up(run: Run) -> None:
    _move(run, "running", "queued", "running")


def start(run: Run, *, login: str | None, title: str, tree: str | None) -> None:
    """Its requester's access has been checked."""
    run.login, run.title, run.start_tree, run.started_at = login, title, tree, time.time()


def park(run: Run) -> None:
    _move(run, "parked", "running")


def resume(run: Run) -> None:
    _move(run, "running", "parked")


def tell_to_end(run: Run, status: EndStatus, *, by: str | None = None, cause: str = "") -> None:
    """The run ends when it next looks, and the gate begins nothing more for it. The first reason stands."""
    if run.ending is None:
        run.ending, run.stopped_by, run.cause = status, by, cause


def end(run: Run, status: EndStatus) -> None:
    _move(run, "ended", "queued", "running")
    run.ending, run.ended_at = status, time.time()


def count_step(run: Run, usage: Usage) -> None:
    run.steps += 1
    run.tokens += usage.input_tokens + usage.output_tokens
    run.cost_usd += usage.cost_usd or 0.0
    run.priced &= usage.cost_usd is not None


def _move(run: Run, state: RunState, *allowed_from: RunState) -> None:
    if run.state not in allowed_from:
        raise RuntimeError(f"Run {run.id} is {run.state}, and cannot become {state}.")
    run.state = state


async def open_in(session: Session, thread_id: str) -> list[Run]:
    """The run that is under way, if there is one, then those that wait for it."""
    runs = await session.scalars(select(Run).where(Run.thread_id == thread_id, Run.state != "ended"))
    return sorted(runs, key=lambda run: (run.state == "queued", run.due_at))


async def latest_begun(session: Session, thread_id: str) -> Run:
    begun = select(Run).where(Run.thread_id == thread_id, Run.state != "queued")
    return (await session.scalars(begun.order_by(Run.due_at.desc()).limit(1))).one()


async def latest_ended(session: Session, thread_id: str) -> Run | None:
    ended = select(Run).where(Run.thread_id == thread_id, Run.ended_at > 0, Run.started_at > 0)
    return await session.scalar(ended.order_by(Run.ended_at.desc()).limit(1))


async def instructors(session: Session, thread_id: str) -> set[str]:
    """Everyone whose instructions the model has had in this thread."""
    heard = select(Run.requester).where(Run.thread_id == thread_id, Run.purpose == "task", Run.started_at > 0)
    return set(await session.scalars(heard))


async def tasks_begun(session: Session, thread_id: str) -> list[Run]:
    """The runs in which the model worked, oldest first."""
    begun = select(Run).where(Run.thread_id == thread_id, Run.purpose == "task", Run.started_at > 0)
    return list(await session.scalars(begun.order_by(Run.started_at)))


async def running_on(session: Session, worker: str) -> list[Run]:
    ours = select(Run).join(Thread, Thread.id == Run.thread_id).where(Thread.worker == worker)
    return list(await session.scalars(ours.where(Run.state == "running")))


async def recent_of(session: Session, user: str, limit: int) -> list[tuple[Run, Thread]]:
    recent = select(Run, Thread).join(Thread, Thread.id == Run.thread_id).where(Run.requester == user)
    return [
        (run, thread)
        for run, thread in await session.execute(recent.order_by(Run.due_at.desc()).limit(limit))
    ]


async def other_busy_thread(session: Session, user: str, here: Thread) -> Thread | None:
    """Another thread of the same channel in which this person has a run."""
    busy = (
        select(Thread)
        .join(Run, Run.thread_id == Thread.id)
        .where(Run.requester == user, Run.state != "ended")
    )
    busy = busy.where(Thread.channel == here.channel, Thread.id != here.id)
    return await session.scalar(busy.order_by(Run.due_at.desc()).limit(1))


async def nth_latest_start(session: Session, user: str, n: int, since: float) -> float | None:
    recent = select(Run.due_at).where(Run.requester == user, Run.due_at > since)
    return await session.scalar(recent.order_by(Run.due_at.desc()).offset(n - 1).limit(1))


async def cost_since(session: Session, user: str, since: float) -> float:
    total = select(func.sum(Run.cost_usd)).where(Run.requester == user, Run.due_at > since)
    return await session.scalar(total) or 0.0
