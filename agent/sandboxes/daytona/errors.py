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
NETRC_CLASH = "Cannot combine AUTHORIZATION header"
NETRC_ADVICE = (
    "Daytona's SDK found a password for its host in ~/.netrc. Set NETRC=/dev/null to hide that file."
)
FAILURES = (daytona.DaytonaError, aiohttp.ClientError, OSError, pydantic.ValidationError)


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        advice = next((text for kind, text in ADVICE if isinstance(error, kind)), "")
        if NETRC_CLASH in str(error):
            advice = NETRC_ADVICE
        raise SandboxError(
            f"Daytona could not {doing}: {str(error).rstrip('.')}. {advice}".strip()
        ) from error
