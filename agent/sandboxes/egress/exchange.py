"""One plain HTTP request and its response. h11 writes each anew, so only what it parsed is passed on."""

import asyncio
import contextlib
from http import HTTPStatus

import h11

Header = tuple[bytes, bytes]

BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError, h11.ProtocolError)
CLOSE = (b"Connection", b"close")
NOT_PASSED_ON = b"connection host keep-alive proxy-connection proxy-authorization te upgrade".split()
READ_SIZE = 1 << 16


class Peer:
    """One end of an HTTP/1.1 connection."""

    def __init__(
        self, role: type[h11.CLIENT | h11.SERVER], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=READ_SIZE)
        self.reader, self.writer = reader, writer

    async def read(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(READ_SIZE))
        return event

    def write(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")

    async def copy_body(self, to: "Peer") -> None:
        """The body and not a byte more, so that no second request rides along."""
        while isinstance(event := await self.read(), h11.Data):
            to.write(h11.Data(data=event.data))
            await to.writer.drain()
        to.write(h11.EndOfMessage())

    async def discard_input(self) -> None:
        while await self.reader.read(READ_SIZE):
            pass

    async def finish(self) -> None:
        """Closing on unread input would reset the connection before the client has read the answer."""
        with contextlib.suppress(OSError):
            self.writer.write_eof()
            async with asyncio.timeout(2):
                await self.discard_input()


def end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse) -> list[Header]:
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in NOT_PASSED_ON]


async def exchange(head: h11.Request, near: Peer, far: Peer) -> None:
    """The connection ends after one response, so it cannot be turned to another host."""
    far.write(head)
    sending = asyncio.create_task(_send_body(near, far))
    try:
        await _copy_response(far, near)
        complete = True
    except BROKEN:
        complete = False
    finally:
        sending.cancel()
        await asyncio.wait([sending])
    if complete:
        await near.finish()
    elif near.http.our_state is h11.SEND_RESPONSE:
        await answer(near, 502, f"{dict(head.headers)[b'host'].decode()} gave no HTTP response.")
    else:  # an orderly close could pass half a body off as the whole
        near.writer.transport.abort()


async def answer(near: Peer, status: int, text: str, phrase: str = "") -> None:
    """Many clients show only the status line of a refused tunnel, so `phrase` names the host too."""
    body = f"{text}\n".encode()
    headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), CLOSE]
    with contextlib.suppress(h11.LocalProtocolError):  # the answer to HEAD takes no body
        near.write(
            h11.Response(status_code=status, reason=phrase or HTTPStatus(status).phrase, headers=headers)
        )
        near.write(h11.Data(data=body))
    await near.finish()


async def _send_body(near: Peer, far: Peer) -> None:
    try:
        await near.copy_body(far)
        await near.discard_input()
        if far.writer.can_write_eof():
            far.writer.write_eof()
    except BROKEN:
        far.writer.transport.abort()


async def _copy_response(far: Peer, near: Peer) -> None:
    while isinstance(head := await far.read(), h11.InformationalResponse):
        near.write(h11.InformationalResponse(status_code=head.status_code, reason=head.reason, headers=[]))
    if not isinstance(head, h11.Response):
        raise EOFError
    near.write(
        h11.Response(status_code=head.status_code, reason=head.reason, headers=[*end_to_end(head), CLOSE])
    )
    await far.copy_body(near)
