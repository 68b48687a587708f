"""The proxy that the environment names, for requests made with aiohttp."""

from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

_CARRIED_BY = {"ws": "http", "wss": "https"}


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
            # The password is kept out of the address, which aiohttp's errors quote.
            request.update_proxy(proxy.with_user(None), aiohttp.BasicAuth.from_url(proxy), None)
        return await handler(request)


def proxy_for(url: URL) -> URL | None:
    """`HTTPS_PROXY` or `HTTP_PROXY`, unless `NO_PROXY` exempts the host."""
    scheme = _CARRIED_BY.get(url.scheme, url.scheme)
    proxy = getproxies().get(scheme, "").strip()
    if not proxy or proxy_bypass(f"{url.host_subcomponent}:{url.port}") or proxy_bypass(url.host or ""):
        return None
    try:
        return URL(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:  # the value is not shown: it may hold a password
        raise aiohttp.InvalidURL(f"{scheme.upper()}_PROXY", "write it as http://HOST:PORT") from None


def diagnose(error: BaseException) -> str:
    """Cause and fix, if the proxy or a certificate is what stopped a request. Otherwise empty."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        fix = "Check the password in HTTPS_PROXY." if error.status == 407 else "Have it allow this host."
        return f"The proxy answered {error.status}. {fix}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"The proxy at {error.host}:{error.port} cannot be reached. Check HTTPS_PROXY and NO_PROXY."
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"The certificate of {error.host} is not trusted. Set SSL_CERT_FILE to its authority's file."
    return ""
