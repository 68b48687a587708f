"""A passing failure of Slack, GitHub or the model delays work. One that lasts ends it, with its cause."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from agent.errors import ModelUnavailable
from bot.chat.service import SlackError
from bot.config import PolicyFile
from bot.gate.stop import Interrupt
from bot.telemetry import Telemetry
from github_ops import RateLimited, Unavailable

log = structlog.get_logger()

SHORTEST_PAUSE = 1.0
LONGEST_PAUSE = 15.0
_GIVEN_UP = "It outlasted limits.outage_wait."


def is_passing(error: BaseException) -> bool:
    """Whether the same call can work later, with nobody changing anything."""
    if isinstance(error, SlackError):
        return error.is_passing
    if isinstance(error, ModelUnavailable):
        return error.is_outage
    return isinstance(error, Unavailable | RateLimited)


@dataclass(frozen=True)
class Outages:
    policy: PolicyFile
    telemetry: Telemetry

    def pause(self, error: BaseException, waited: float) -> float | None:
        """Seconds until the next try, or None to give up. Either is logged and counted."""
        asked = error.retry_after if isinstance(error, SlackError | RateLimited | ModelUnavailable) else None
        # Spread out, so that everything that waited does not come back in the same instant.
        pause = asked or min(max(SHORTEST_PAUSE, waited / 2), LONGEST_PAUSE) * random.uniform(1, 1.2)
        if waited + pause > self.policy.current.limits.outage_wait.total_seconds():
            log.error("gave up waiting for a service", service=_service(error), cause=str(error))
            self.telemetry.gave_up("wait")
            return None
        log.warning("waiting for a service", service=_service(error), seconds=round(pause), cause=str(error))
        self.telemetry.delayed(_service(error))
        return pause

    def retrying(
        self, interrupt: Interrupt, may_pass: Callable[[BaseException], bool] = is_passing
    ) -> AsyncRetrying:
        """For work that is safe to repeat. Stop and shutdown break into a pause, with `Interrupted`."""
        pause: float | None = None
        first_failure = math.inf

        def gives_up(state: RetryCallState) -> bool:
            nonlocal pause, first_failure
            error = state.outcome.exception() if state.outcome else None
            assert error is not None
            if _GIVEN_UP in getattr(error, "__notes__", ()):
                return True
            first_failure = min(first_failure, time.monotonic())
            if pause := self.pause(error, time.monotonic() - first_failure):
                name = {"github": "GitHub", "slack": "Slack", "model": "The model"}[_service(error)]
                interrupt.report(f"{name} is busy or not answering. I will carry on when it is back.")
            else:
                error.add_note(_GIVEN_UP)  # or a wait around this one would begin all over again
            return pause is None

        async def sleep(_: float) -> None:
            async with interrupt.during(repeatable=True):
                await asyncio.sleep(pause or 0)

        return AsyncRetrying(retry=retry_if_exception(may_pass), stop=gives_up, sleep=sleep, reraise=True)


def _service(error: BaseException) -> str:
    if isinstance(error, SlackError):
        return "slack"
    return "model" if isinstance(error, ModelUnavailable) else "github"
