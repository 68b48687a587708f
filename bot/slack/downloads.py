"""Fetches the files that people attach. The bot's token goes to Slack and nowhere else."""

import re
from collections.abc import Mapping
from typing import Any

import aiohttp
import webencodings
from yarl import URL

from bot.chat.files import safe_name
from bot.chat.service import SlackError
from bot.errors import SaysoError

_MAX_REDIRECTS = 5
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30, sock_read=60)
_SLACK_DOMAINS = ("slack.com", "slack-gov.com")
_STORAGE_DOMAINS = ("slack-files.com", "slack-edge.com")  # Slack's too, but they need no token
_SIGN_IN = (
    "Slack asked for a sign-in instead of sending it. The Slack app most likely lacks the files:read scope: "
    "add it and reinstall the app."
)


class _Refused(Exception):
    """Why a file cannot be had, without its name."""


class _Unavailable(_Refused):
    """The same, for a cause that can pass."""


class _DownloadFailed(SlackError):
    def __init__(self, message: str) -> None:
        super().__init__("file download", "unreachable")
        self.args = (message,)


async def download(
    session: aiohttp.ClientSession, file: Mapping[str, Any], *, token: str, api_url: str, max_bytes: int
) -> bytes:
    """The bytes of one of a message's `files`. The SaysoError names the file; escape it for Slack.

    A stub with `file_access: "check_file_info"` must go through `files.info` first.
    """
    try:
        return await _fetch(session, file, token, URL(api_url), max_bytes)
    except _Refused as refusal:
        reason, may_pass = str(refusal), isinstance(refusal, _Unavailable)
    except (aiohttp.ClientError, TimeoutError):
        reason, may_pass = "the connection to Slack failed. Try again.", True
    except ValueError:
        reason, may_pass = "its address is malformed. Upload it again.", False
    name = safe_name(str(file.get("name") or file.get("title") or file.get("id") or ""))
    raise (_DownloadFailed if may_pass else SaysoError)(f"Could not download {name}: {reason}")


async def _fetch(
    session: aiohttp.ClientSession, file: Mapping[str, Any], token: str, api: URL, max_bytes: int
) -> bytes:
    url = _address(file)
    if isinstance(file.get("size"), int) and file["size"] > max_bytes:
        raise _too_large(max_bytes)
    for redirects in range(_MAX_REDIRECTS + 1):
        own = (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port)
        trusted = own or _is_under(url, _SLACK_DOMAINS)
        if url.user or not (trusted or _is_under(url, _STORAGE_DOMAINS)):
            elsewhere = f"{'Slack pointed to' if redirects else 'it is kept on'} a host that is not Slack's"
            raise _Refused(f"{elsewhere}. Upload the file itself, and check the app's files:read scope.")
        headers = {"Authorization": f"Bearer {token}"} if trusted else {}
        async with session.get(
            url, headers=headers, allow_redirects=False, raise_for_status=False, timeout=_TIMEOUT
        ) as response:
            if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                url = url.join(URL(response.headers["Location"]))
                continue
            data = await _body(response, max_bytes)
            if _is_sign_in_page(file, response, data, redirected=redirects > 0):
                raise _Refused(_SIGN_IN)
            return data
    raise _Refused(_SIGN_IN)


def _address(file: Mapping[str, Any]) -> URL:
    if file.get("is_external") or file.get("mode") == "external":
        raise _Refused("it is a link to another service. Upload the file itself.")
    if file.get("mode") in ("tombstone", "hidden_by_limit"):
        raise _Refused("it was deleted, or is past the workspace's history limit. Upload it again.")
    address = file.get("url_private_download") or file.get("url_private")
    if not isinstance(address, str):
        raise _Refused("Slack gave no address for it. Upload it here, and check the app's files:read scope.")
    return URL(address)


def _is_under(url: URL, domains: tuple[str, ...]) -> bool:
    host = f".{url.host}"
    return url.scheme == "https" and url.port == 443 and any(host.endswith(f".{each}") for each in domains)


async def _body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    if response.status in (401, 403):
        raise _Refused(_SIGN_IN)
    if response.status in (404, 410):
        raise _Refused("Slack no longer has it. Upload it again.")
    if response.status != 200:
        failure = _Unavailable if response.status >= 500 or response.status == 429 else _Refused
        raise failure(f"Slack answered with status {response.status}. Try again in a minute.")
    data = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        data += chunk
        if len(data) > max_bytes:
            raise _too_large(max_bytes)
    return bytes(data)


def _is_sign_in_page(
    file: Mapping[str, Any], response: aiohttp.ClientResponse, data: bytes, *, redirected: bool
) -> bool:
    """A web page counts as the file only if it has the file's size or, failing a size, its type."""
    starts_as_html = re.match(
        r"\s*<(?:!doctype html|html)", webencodings.decode(data[:512], "utf-8")[0], re.I
    )
    if response.content_type != "text/html" and not starts_as_html:
        return False
    if isinstance(file.get("size"), int):
        return len(data) != int(file["size"])
    return redirected or not re.search(r"html?$", f"{file.get('mimetype')}\n{file.get('name')}", re.I | re.M)


def _too_large(max_bytes: int) -> _Refused:
    megabyte = 1_000_000 if max_bytes % 1_000_000 == 0 else 1 << 20
    limit = f"{max_bytes / megabyte:.4g} MB" if max_bytes >= megabyte else f"{max_bytes} bytes"
    return _Refused(f"it is over the limit of {limit}. Send a smaller part, or compress it.")
