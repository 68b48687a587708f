"""GitHub's primary rate limit, and the conditional requests that do not count against it."""

import hashlib
from collections.abc import Awaitable, Callable

from aiohttp import web

from bot.demo.standins.clock import Clock

HOUR = 3600


class RateLimit:
    """One allowance for the App. `per_hour` is that of an installation on Enterprise Cloud."""

    def __init__(self, clock: Clock) -> None:
        self.per_hour = 15_000
        self.counted = 0
        """Every request that has ever counted."""
        self.not_modified = 0
        self._clock, self._used, self._resets_at = clock, 0, 0.0

    async def serve(self, http: web.Request, answer: Callable[[], Awaitable[web.Response]]) -> web.Response:
        if self._clock.now() >= self._resets_at:
            self._used, self._resets_at = 0, self._clock.now() + HOUR
        if self._used >= self.per_hour:
            response = web.json_response({"message": "API rate limit exceeded for installation."}, status=403)
        else:
            response = _unless_unchanged(http, await answer())
            is_free = response.status == 304
            self.not_modified += is_free
            self.counted += not is_free
            self._used += not is_free
        response.headers["X-RateLimit-Limit"] = str(self.per_hour)
        response.headers["X-RateLimit-Remaining"] = str(max(self.per_hour - self._used, 0))
        response.headers["X-RateLimit-Reset"] = str(int(self._resets_at))
        return response


def _unless_unchanged(http: web.Request, response: web.Response) -> web.Response:
    """An ETag belongs to the token that got it."""
    if http.method != "GET" or response.status != 200 or not isinstance(response.body, bytes):
        return response
    digest = hashlib.sha256(http.headers.get("Authorization", "").encode() + response.body).hexdigest()
    if http.headers.get("If-None-Match") == f'W/"{digest}"':
        response = web.Response(status=304)
    response.headers["ETag"] = f'W/"{digest}"'
    return response
