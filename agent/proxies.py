"""The proxy that the environment names, for requests made with aiohttp."""

from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

_CARRIED_BY = {"ws": "http", "wss": "https"}


def proxy_for(url: URL) -> str | None:
    """`HTTPS_PROXY` or `HTTP_PROXY`, unless `NO_PROXY` exempts the host."""
    proxy = getproxies().get(_CARRIED_BY.get(url.scheme, url.scheme), "").strip()
    if not proxy or proxy_bypass(f"{url.host_subcomponent}:{url.port}") or proxy_bypass(url.host or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class EnvironmentProxy:
    """A session's middleware, in place of `trust_env`.

    That option also reads ~/.netrc for each request. It sends a password from there to hosts that never asked
    for one, and fails a request that has an Authorization header of its own.
    """

    def __init__(self) -> None:
        self._proxy_for = lru_cache(proxy_for)

    async def __call__(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if proxy := self._proxy_for(request.url.origin()):
            try:
                request.proxy = URL(proxy)
            except ValueError:  # the value is not shown: it may hold a password
                raise aiohttp.InvalidURL(
                    "HTTPS_PROXY or HTTP_PROXY", "write it as http://HOST:PORT"
                ) from None
        return await handler(request)
