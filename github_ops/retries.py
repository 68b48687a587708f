"""When a request that is safe to repeat is sent again."""

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from github_ops.errors import RateLimited, Unavailable

RETRY_PAUSES = (0.2, 1.0)
LONGEST_RATE_LIMIT_WAIT = 3.0


def after_outages() -> AsyncRetrying:
    """Repeats a call that GitHub did not answer, or that met a short rate limit."""
    return AsyncRetrying(
        retry=retry_if_exception(_is_brief),
        wait=_pause,
        stop=stop_after_attempt(len(RETRY_PAUSES) + 1),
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
