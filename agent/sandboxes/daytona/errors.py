"""The SDK's errors, as errors that say what to do."""

import contextlib
from collections.abc import Iterator

import aiohttp
import daytona
import pydantic

from agent.errors import SandboxError

ADVICE = (
    (daytona.DaytonaAuthenticationError, "Set DAYTONA_API_KEY to a valid key."),
    (daytona.DaytonaForbiddenError, "Check the key's permissions and the organization's limits."),
    (daytona.DaytonaRateLimitError, "Daytona is limiting requests; try again in a minute."),
    (daytona.DaytonaTimeoutError, "Try again, or raise start_timeout."),
    (daytona.DaytonaConnectionError, "Check DAYTONA_API_URL and this machine's network."),
)
FAILURES = (daytona.DaytonaError, aiohttp.ClientError, OSError, pydantic.ValidationError)


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        advice = next((text for kind, text in ADVICE if isinstance(error, kind)), "")
        raise SandboxError(
            f"Daytona could not {doing}: {str(error).rstrip('.')}. {advice}".strip()
        ) from error
