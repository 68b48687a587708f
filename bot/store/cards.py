"""A card's state: draft -> pending -> approved, denied, expired or superseded, each move made once."""

import time
from collections.abc import Collection

from sqlalchemy import func, or_, select, update

from bot.store.database import Session
from bot.store.tables import Card, DecisionStatus, Run, Thread

REMIND_AFTER = 0.5  # of the card's life


def post(card: Card, life: float) -> None:
    card.state, card.created_at = "pending", time.time()
    card.remind_at, card.expires_at = card.created_at + life * REMIND_AFTER, card.created_at + life


def close(card: Card, state: DecisionStatus, because: str) -> None:
    if card.state != "pending":
        raise PermissionError(f"Card {card.id} is already {card.state}.")
    card.state, card.closed_because, card.remind_at = state, because, None


async def discard_drafts(session: Session, run_id: str) -> None:
    await session.execute(update(Card).filter_by(run_id=run_id, state="draft").values(state="superseded"))


async def pending(session: Session, thread_id: str) -> Card | None:
    return await session.scalar(select(Card).filter_by(thread_id=thread_id, state="pending"))


async def last_closed(session: Session, thread_id: str, kind: str) -> Card | None:
    """Of those that people saw: a draft that was discarded has no reason for its closing."""
    closed = select(Card).filter_by(thread_id=thread_id, kind=kind).where(Card.closed_because.is_not(None))
    return await session.scalar(closed.order_by(Card.created_at.desc()).limit(1))


async def of_run(session: Session, run_id: str) -> list[Card]:
    return list(await session.scalars(select(Card).filter_by(run_id=run_id).order_by(Card.created_at)))


async def of_call(session: Session, run_id: str, call: str) -> Card | None:
    return await session.scalar(select(Card).filter_by(run_id=run_id, call=call))


async def waiting_for(
    session: Session, user: str, repos: Collection[str], limit: int
) -> list[tuple[Card, Thread]]:
    """Their own, and those of `repos`, in lower case. The first expires first."""
    waiting = select(Card, Thread).join(Thread, Thread.id == Card.thread_id).join(Run, Run.id == Card.run_id)
    waiting = waiting.where(
        Card.state == "pending", or_(Run.requester == user, func.lower(Thread.repo).in_(repos))
    )
    return [
        (card, thread)
        for card, thread in await session.execute(waiting.order_by(Card.expires_at).limit(limit))
    ]
