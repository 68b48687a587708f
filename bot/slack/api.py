"""Reading from Slack, and telling its failures apart."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any

import aiohttp
from async_lru import alru_cache
from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.web.async_client import AsyncWebClient
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt

from agent.proxies import EnvironmentProxy, diagnose
from bot.chat.service import SlackError
from bot.errors import ConfigError
from bot.store.tables import Json, Thread
from policies import Person

READ_ATTEMPTS = 4
SEND_ATTEMPTS = 10
LONGEST_WAIT = 10.0
_NAMES_KEPT = 5000
RECENT_SECONDS = 60
BAD_TOKEN = frozenset({"invalid_auth", "token_revoked", "token_expired", "account_inactive"})


@dataclass(frozen=True)
class Identity:
    user_id: str
    bot_id: str
    team_id: str
    enterprise_id: str | None
    url: str


def _is_brief(error: BaseException) -> bool:
    return isinstance(error, SlackError) and error.is_passing and (error.retry_after or 0) <= LONGEST_WAIT


def _is_brief_rate_limit(error: BaseException) -> bool:
    return isinstance(error, SlackError) and error.code == "ratelimited" and _is_brief(error)


def _pause(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return (isinstance(error, SlackError) and error.retry_after) or 0.1 * 2.0**state.attempt_number


class Slack:
    identity: Identity

    def __init__(self, token: str, api_url: str) -> None:
        self.http = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=30), middlewares=[EnvironmentProxy()]
        )
        # The SDK's own retry would send a post twice after a dropped connection.
        self.client = AsyncWebClient(token, base_url=api_url, session=self.http, retry_handlers=[])
        self.client.proxy = None  # the SDK ignores NO_PROXY; the session reads both variables
        self.token_refused = False  # by the latest call that Slack answered
        self._recent = alru_cache(maxsize=_NAMES_KEPT, ttl=RECENT_SECONDS)(self.read)
        self._names: dict[str, str] = {}

    async def connect(self) -> None:
        try:
            me = await self.read("auth.test")
        except SlackError as error:
            fix = (
                "Check the network and SLACK_API_URL."
                if error.is_passing
                else "Set SLACK_BOT_TOKEN to the Bot User OAuth Token of the installed app."
            )
            raise ConfigError(str(error) if error.fix else f"{error} {fix}") from error
        self.identity = Identity(
            me["user_id"], me["bot_id"], me["team_id"], me.get("enterprise_id"), me["url"]
        )

    async def call(self, method: str, *, as_json: bool = True, **arguments: Any) -> Json:
        """One attempt. Raises `SlackError`."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            if as_json:
                response = await self.client.api_call(method, json=given)
            else:
                response = await self.client.api_call(method, params=given)
        except SlackApiError as error:
            refusal = _explain(method, error.response)
            self.token_refused = refusal.code in BAD_TOKEN
            raise refusal from error
        except (aiohttp.ClientError, SlackRequestError, TimeoutError, OSError) as error:
            raise SlackError(method, "unreachable", fix=diagnose(error)) from error
        self.token_refused = False
        return dict(response.data)  # type: ignore[arg-type]

    @retry(
        retry=retry_if_exception(_is_brief), wait=_pause, stop=stop_after_attempt(READ_ATTEMPTS), reraise=True
    )
    async def read(self, method: str, **arguments: Any) -> Json:
        """A call that is safe to repeat, tried a few times."""
        return await self.call(method, as_json=False, **arguments)

    @retry(
        retry=retry_if_exception(_is_brief_rate_limit),
        wait=_pause,
        stop=stop_after_attempt(SEND_ATTEMPTS),
        reraise=True,
    )
    async def send(self, method: str, **arguments: Any) -> Json:
        """A write that no outbox will repeat. Only a rate limit is waited out, as that had no effect."""
        return await self.call(method, **arguments)

    async def messages(self, channel: str, thread_ts: str | None, oldest: str = "0") -> AsyncIterator[Json]:
        """A thread's messages, or a channel's when `thread_ts` is None, with their metadata."""
        method = "conversations.replies" if thread_ts else "conversations.history"
        cursor = None
        while True:
            page = await self.read(
                method,
                channel=channel,
                ts=thread_ts,
                oldest=oldest,
                limit=999,
                cursor=cursor,
                include_all_metadata=True,
            )
            for message in page["messages"]:
                if not (cursor and message["ts"] == thread_ts):  # the first one heads every page
                    yield message
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    async def is_external(self, channel: str, *, recent: bool = False) -> bool:
        info = (await self._look_up("conversations.info", recent, channel=channel))["channel"]
        return bool(info.get("is_ext_shared") or info.get("is_pending_ext_shared"))

    async def person(self, user: str, listed: Iterable[str] = (), *, recent: bool = False) -> Person:
        info = (await self._look_up("users.info", recent, user=user))["user"]
        self._remember(user, info)
        groups = set()
        if user not in (listed := tuple(listed)):
            for group in (entry for entry in listed if entry.startswith("S")):
                if user in (await self._look_up("usergroups.users.list", recent, usergroup=group))["users"]:
                    groups.add(group)
        enterprise = (info.get("enterprise_user") or {}).get("enterprise_id")
        is_ours = info.get("team_id") == self.identity.team_id or (
            enterprise is not None and enterprise == self.identity.enterprise_id
        )
        return Person(
            user,
            is_guest=bool(info.get("is_restricted") or info.get("is_ultra_restricted")),
            is_bot=bool(info.get("is_bot")),
            is_external=bool(info.get("is_stranger") or info.get("deleted") or not is_ours),
            groups=frozenset(groups),
        )

    async def name(self, user: str) -> str:
        if user not in self._names:
            try:
                self._remember(user, (await self.read("users.info", user=user))["user"])
            except SlackError:
                return user
        return self._names[user]

    def is_own(self, message: Json) -> bool:
        return bool(
            message.get("user") == self.identity.user_id or message.get("bot_id") == self.identity.bot_id
        )

    def link(self, thread: Thread) -> str:
        return f"{self.identity.url.rstrip('/')}/archives/{thread.channel}/p{thread.ts.replace('.', '')}"

    async def close(self) -> None:
        await self.http.close()

    async def _look_up(self, method: str, recent: bool, **arguments: str) -> Json:
        """Callers that accept a recent answer share one call. A failure is never kept."""
        if not recent:
            self._recent.cache_invalidate(method, **arguments)
        answer: Json = await (self._recent if recent else self.read)(method, **arguments)
        return answer

    def _remember(self, user: str, info: Json) -> None:
        if len(self._names) >= _NAMES_KEPT:
            del self._names[next(iter(self._names))]
        profile = info.get("profile") or {}
        names = (
            info.get("real_name"),
            profile.get("real_name"),
            profile.get("display_name"),
            info.get("name"),
        )
        self._names[user] = next(filter(None, names), user)


def _explain(method: str, response: Any) -> SlackError:
    status = getattr(response, "status_code", None) or getattr(response, "status", 0)
    if status == 429:
        headers = {name.lower(): value for name, value in response.headers.items()}
        seconds = str(headers.get("retry-after", ""))
        return SlackError(method, "ratelimited", float(seconds) if seconds.isdigit() else 1.0)
    data = getattr(response, "data", None)
    if status >= 500 or not isinstance(data, dict) or "error" not in data:
        return SlackError(method, "service_unavailable")
    return SlackError(method, data["error"], needed=data.get("needed", ""))
