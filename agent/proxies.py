"""The proxy that the environment names, for requests made with aiohttp."""

import os
from functools import lru_cache

import aiohttp
from yarl import URL

from agent.proxy_variables import UnusableProxy, is_exempt, read_exemptions, read_proxy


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
    """The proxy for the URL's scheme, unless `NO_PROXY` exempts the host."""
    if is_exempt(read_exemptions(os.environ), url.host or "", url.port or 0):
        return None
    try:
        proxy = read_proxy(os.environ, "HTTPS_PROXY" if url.scheme in ("https", "wss") else "HTTP_PROXY")
    except UnusableProxy as error:
        if error.variable == "ALL_PROXY":  # often a SOCKS proxy that is meant for other programs
            return None
        raise aiohttp.InvalidURL(error.variable, error.problem) from None
    return URL(proxy) if proxy else None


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
