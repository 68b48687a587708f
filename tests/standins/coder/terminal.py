"""A workspace agent's reconnecting terminal: a real PTY, which echoes and adds CRs until it is made raw."""

import asyncio
import base64
import contextlib
import itertools
import json
import os
import pty
import re
import uuid

from aiohttp import WSMsgType, web

from tests.standins.coder.replies import found, refusal

LOGIN = r"printf 'Welcome to \033[1myour workspace\033[0m\n{\"not\": \"ours\"}\n\377no newline'; "
FRAME_SIZES = (1, 7, 4096, 3, 32768)
NO_NETWORK = ("bwrap", "--dev-bind", "/", "/", "--unshare-net")


class Terminals:
    def __init__(self, workspaces):
        self.workspaces = workspaces
        self.received = bytearray()  # every command line and keystroke that entered a workspace
        self._sockets = set()
        self._opened = {}  # by reconnect id; a terminal is kept after its client has gone

    def routes(self):
        return [web.get("/api/v2/workspaceagents/{id}/pty", self._attach)]

    def decoded(self):
        """All that entered, and beside it what each run of base64 in it stands for."""
        words = re.findall(rb"[A-Za-z0-9+/]{4,}={0,2}", self.received)
        return b"\n".join([self.received, *(base64.b64decode(word) for word in words if len(word) % 4 == 0)])

    async def drop_connections(self):
        """As a network failure does: the terminals' processes go on."""
        for transport in list(self._sockets):
            transport.abort()

    async def close(self):
        for workspace in self.workspaces.all:
            workspace.power_off()
        for terminal in self._opened.values():
            await terminal.close()

    async def _attach(self, request):
        agents = {a["id"]: (workspace, a) for workspace in self.workspaces.live for a in workspace.agents}
        workspace, agent = found(agents.get(request.match_info["id"]))
        if agent["status"] != "connected":
            raise refusal(400, f"Agent state is {agent['status']!r}, it must be in the 'connected' state.")
        try:
            reconnect = uuid.UUID(request.query["reconnect"])
            int(request.query["width"]), int(request.query["height"])
        except (KeyError, ValueError):
            raise refusal(400, "Query parameters have invalid values.") from None
        if request.query.get("backend_type") != "buffered":
            raise refusal(400, "Coder would run this in screen, which redraws the output.")

        socket = web.WebSocketResponse(max_msg_size=1024 * 1024, compress=False)
        await socket.prepare(request)
        self.received += request.query["command"].encode()
        if reconnect not in self._opened:
            self._opened[reconnect] = await _Terminal.open(workspace, request.query["command"])
        terminal = self._opened[reconnect]
        showing = asyncio.create_task(terminal.show(socket))
        self._sockets.add(transport := request.transport)
        try:
            async for frame in socket:
                if frame.type is not WSMsgType.BINARY:
                    await socket.close(code=1003)
                    break
                keys = json.loads(frame.data)["data"].encode(errors="replace")
                self.received += keys
                terminal.writing.write(keys)
        finally:
            self._sockets.discard(transport)
            showing.cancel()
        return socket


class _Terminal:
    def __init__(self, process, output, reading, writing):
        self.process, self.output, self.reading, self.writing = process, output, reading, writing
        self.scrollback = b""

    @classmethod
    async def open(cls, workspace, command):
        ours, theirs = pty.openpty()
        process = await asyncio.create_subprocess_exec(
            *(() if workspace.template.network else NO_NETWORK),
            *("/usr/bin/setsid", "--ctty", "--wait", "/bin/sh", "-c", LOGIN + command),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=workspace.home,
            env={
                "HOME": str(workspace.home),
                "PATH": workspace.template.path,
                "TERM": "xterm-256color",
                "PIP_NO_INDEX": "1",  # tests reach loopback only
                "CODER_AGENT_TOKEN": workspace.agent_token,
                "CODER_WORKSPACE_NAME": workspace.name,
            },
        )
        os.close(theirs)
        workspace.terminals.append(process)
        loop, output = asyncio.get_running_loop(), asyncio.StreamReader()
        writing, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(ours), "wb", 0))
        reading, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(output), os.fdopen(ours, "rb", 0)
        )
        return cls(process, output, reading, writing)

    async def show(self, socket):
        with contextlib.suppress(OSError):  # a PTY ends with EIO
            await socket.send_bytes(self.scrollback)
            for size in itertools.cycle(FRAME_SIZES):
                if not (piece := await self.output.read(size)):
                    break
                self.scrollback = (self.scrollback + piece)[-65536:]
                await socket.send_bytes(piece)
        await socket.close()

    async def close(self):
        self.reading.close()
        if not self.writing.is_closing():
            self.writing.abort()
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
