"""The steps and the money that a run may use."""

import time

from agent.loop import Halted
from bot.chat.wording import count, money
from bot.config import Policy
from bot.store import Session, runs
from bot.store.tables import Run

DAY = 86400


async def over_limit(session: Session, run: Run, policy: Policy) -> Halted | None:
    limits = policy.limits
    if run.steps >= limits.max_steps:
        return Halted(f"I reached the limit of {count(limits.max_steps, 'step')} for one run.")
    if run.cost_usd >= limits.max_cost_usd:
        return Halted(f"I reached the cost limit of {money(limits.max_cost_usd)} for one run.")
    daily = limits.daily_cost_usd
    if daily is not None and await runs.cost_since(session, run.requester, time.time() - DAY) >= daily:
        return Halted(
            f"You have reached your daily cost limit of {money(daily)}, which counts the last 24 hours. "
            "Ask again later, or ask an operator to raise `daily_cost_usd`."
        )
    return None
