"""When a request that did nothing is sent again."""

import time
from collections.abc import Awaitable, Callable

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
)

from github_ops.errors import RateLimited, Unavailable

RETRY_PAUSES = (0.2, 1.0)
LONGEST_RATE_LIMIT_WAIT = 3.0
SETTLING_SECONDS = 12.0
"""How long a new token or branch may take to become known to all of GitHub's servers."""


def after_outages() -> AsyncRetrying:
    """Repeats a call that GitHub did not answer, or that met a short rate limit."""
    return AsyncRetrying(
        retry=retry_if_exception(_is_brief),
        wait=_pause,
        stop=stop_after_attempt(len(RETRY_PAUSES) + 1),
        reraise=True,
    )


def until(
    deadline: float,
    is_early: Callable[[BaseException], bool],
    before_retry: Callable[[], Awaitable[object]] | None = None,
) -> AsyncRetrying:
    """Repeats a call that came too early for GitHub. `deadline` is a reading of `time.monotonic`."""

    async def before(attempt: RetryCallState) -> None:
        if before_retry and attempt.attempt_number > 1:
            await before_retry()

    return AsyncRetrying(
        retry=retry_if_exception(is_early),
        wait=wait_exponential(multiplier=0.05, max=2),
        stop=lambda _: time.monotonic() >= deadline,
        before=before,
        reraise=True,
    )


def _is_brief(error: BaseException) -> bool:
    if isinstance(error, RateLimited):
        return error.retry_after <= LONGEST_RATE_LIMIT_WAIT
    return isinstance(error, Unavailable)


def _pause(attempt: RetryCallState) -> float:
    error = attempt.outcome.exception() if attempt.outcome else None
    pause = RETRY_PAUSES[min(attempt.attempt_number, len(RETRY_PAUSES)) - 1]
    return max(pause, error.retry_after) if isinstance(error, RateLimited) else pause
