"""Bringing events and clicks to the app, over Socket Mode or signed HTTP, and timing its acknowledgements."""

import asyncio
import hmac
import itertools
import json
import secrets
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from bot.demo.standins.clock import Clock, until
from bot.demo.standins.slack.records import APP, Json

MAX_SOCKETS = 10
LAST_RETRY = 300


@dataclass(eq=False)
class Delivery:
    """One attempt to deliver one payload."""

    type: str
    payload: Json = field(repr=False)
    attempt: int = 0
    sent_at: float | None = None
    """None if nothing was listening."""
    latency: float | None = None
    """Seconds until the acknowledgement, even a late one."""
    _answered: asyncio.Event = field(default_factory=asyncio.Event, repr=False)

    @property
    def acked(self) -> bool:
        return self.latency is not None

    def _ack(self) -> None:
        if self.sent_at is not None and not self.acked:
            self.latency = time.monotonic() - self.sent_at
            self._answered.set()


class Courier:
    """An event that is not acknowledged in time is retried three times; a click never is.

    Slack's retries span five minutes. Here they come after `retry_delays`, but each waits up to
    those five minutes for something to be listening, so a restart costs a test no more than it takes.
    """

    def __init__(self, clock: Clock, signing_secret: str) -> None:
        self.request_urls: list[str] = []
        """Set to deliver by HTTP, to each in turn; else the sockets take turns."""
        self.sockets: list[web.WebSocketResponse] = []
        self.pinned: int | None = None
        """Set to send everything to that one of the sockets or URLs."""
        self.ack_timeout = 3.0
        self.retry_delays = (0.0, 1.0, 5.0)
        self.deliveries: list[Delivery] = []
        self.lost: list[Delivery] = []
        """Clicks that were not acknowledged in time, and events whose retries ran out."""
        self._clock = clock
        self._secret = signing_secret
        self._turns = itertools.count()
        self._tickets: set[str] = set()
        self._envelopes: dict[str, Delivery] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def send(self, kind: str, payload: Json, attempt: int = 0) -> asyncio.Future[Delivery]:
        """Start delivering. The future is the first attempt, once it is acknowledged or has failed."""
        first: asyncio.Future[Delivery] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._deliver(Delivery(kind, payload, attempt), first))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return first

    async def settled(self, timeout: float = 60) -> None:
        """Wait until everything sent has been acknowledged or given up."""
        await until(lambda: not self._tasks, "Slack's deliveries to be acknowledged", timeout)

    async def disconnect(self, reason: str = "refresh_requested") -> None:
        """Ask every client to reconnect."""
        for socket in list(self.sockets):
            self.sockets.remove(socket)
            await socket.send_json({"type": "disconnect", "reason": reason})

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def ticket(self) -> str:
        self._tickets.add(ticket := secrets.token_hex())
        return ticket

    async def serve_socket(self, request: web.Request) -> web.StreamResponse:
        if request.query.get("ticket") not in self._tickets or len(self.sockets) >= MAX_SOCKETS:
            raise web.HTTPForbidden
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(timeout=0.5)
        await socket.prepare(request)
        hello = {
            "type": "hello",
            "num_connections": len(self.sockets) + 1,
            "connection_info": {"app_id": APP},
        }
        await socket.send_json(hello)
        self.sockets.append(socket)
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT and (
                    delivery := self._envelopes.pop(frame.json().get("envelope_id"), None)
                ):
                    delivery._ack()
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    async def _deliver(self, delivery: Delivery, first: asyncio.Future[Delivery]) -> None:
        await self._attempt(delivery)
        if not first.cancelled():
            first.set_result(delivery)
        for delay in self.retry_delays[delivery.attempt :] if delivery.type == "events_api" else ():
            if delivery.acked:
                return
            await asyncio.sleep(delay)
            delivery = Delivery(delivery.type, delivery.payload, delivery.attempt + 1)
            deadline = time.monotonic() + LAST_RETRY
            while not await self._attempt(delivery) and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
        if not delivery.acked:
            self.lost.append(delivery)

    async def _attempt(self, delivery: Delivery) -> bool:
        """Return whether anything was listening."""
        turn = next(self._turns) if self.pinned is None else self.pinned
        with suppress(TimeoutError, ConnectionError, aiohttp.ClientError):
            async with asyncio.timeout(self.ack_timeout):
                if self.request_urls:
                    await self._post(delivery, self.request_urls[turn % len(self.request_urls)])
                elif self.sockets:
                    await self._push(delivery, self.sockets[turn % len(self.sockets)])
        return delivery.sent_at is not None

    async def _push(self, delivery: Delivery, socket: web.WebSocketResponse) -> None:
        envelope: Json = {
            "envelope_id": str(uuid.uuid4()),
            "type": delivery.type,
            "payload": delivery.payload,
            "accepts_response_payload": False,
        }
        if delivery.type == "events_api":
            envelope |= {
                "retry_attempt": delivery.attempt,
                "retry_reason": "timeout" if delivery.attempt else "",
            }
        self._envelopes[envelope["envelope_id"]] = delivery
        delivery.sent_at = time.monotonic()
        self.deliveries.append(delivery)
        await socket.send_json(envelope)
        await delivery._answered.wait()

    async def _post(self, delivery: Delivery, url: str) -> None:
        body, content_type = json.dumps(delivery.payload), "application/json"
        if delivery.type == "interactive":
            body, content_type = urlencode({"payload": body}), "application/x-www-form-urlencoded"
        stamp = str(int(self._clock.now()))
        signature = hmac.new(self._secret.encode(), f"v0:{stamp}:{body}".encode(), "sha256").hexdigest()
        headers = {
            "Content-Type": content_type,
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": f"v0={signature}",
        }
        if delivery.attempt:
            headers |= {"X-Slack-Retry-Num": str(delivery.attempt), "X-Slack-Retry-Reason": "http_timeout"}
        delivery.sent_at = time.monotonic()
        self.deliveries.append(delivery)
        try:
            async with aiohttp.request("POST", url, data=body, headers=headers) as response:
                if response.status == 200:
                    delivery._ack()
        except aiohttp.ClientConnectorError:
            delivery.sent_at = None
            self.deliveries.remove(delivery)
