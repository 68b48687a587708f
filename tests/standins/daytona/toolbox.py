"""The API of the daemon in each sandbox: sessions and files."""

import asyncio
import contextlib
import json
import uuid

from aiohttp import MultipartWriter, web

from agent.errors import SandboxError

STDOUT, STDERR = b"\x01\x01\x01", b"\x02\x02\x02"
HOME = "/home/sandbox"


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


class Command:
    """As on Daytona, output is logged a whole line at a time, behind its stream's marker."""

    def __init__(self, process, echo):
        self.process, self.echo = process, echo
        self.log = bytearray()
        self.ended = False
        self.changed = asyncio.Event()
        self.pump = asyncio.create_task(self._pump())

    def record(self, marker, text):
        self.log += b"".join(marker + line + b"\n" for line in text.splitlines())
        self.changed.set()

    async def _pump(self):
        rest = b""
        with contextlib.suppress(SandboxError):
            while piece := await self.process.read():
                lines, _, rest = (rest + piece).rpartition(b"\n")
                self.record(STDOUT, lines)
            self.record(STDOUT, rest)
            self.record(STDERR, (await self.process.wait()).stderr)
        self.ended = True
        self.changed.set()


class Toolbox:
    def __init__(self, box, env):
        self.box, self.env = box, env
        self.sessions = {}
        self.followers = set()

    def _session(self, request):
        if request.match_info["session"] not in self.sessions:
            raise Refusal(404, "session not found")
        return self.sessions[request.match_info["session"]]

    def _command(self, request):
        if request.match_info["command"] not in self._session(request):
            raise Refusal(404, "command not found")
        return self._session(request)[request.match_info["command"]]

    async def list_sessions(self, request):
        return web.json_response([{"sessionId": name, "commands": []} for name in self.sessions])

    async def create_session(self, request):
        name = (await request.json())["sessionId"]
        if name in self.sessions:
            raise Refusal(409, "session already exists")
        self.sessions[name] = {}
        return web.Response(status=201)

    async def delete_session(self, request):
        for command in self._session(request).values():
            await command.process.kill()
        del self.sessions[request.match_info["session"]]
        return web.Response(status=204)

    async def execute(self, request):
        session, body = self._session(request), await request.json()
        if not body.get("runAsync"):
            raise Refusal(501, "the stand-in runs only asynchronous session commands")
        process = await self.box.spawn(body["command"], cwd=HOME, env=self.env)
        session[name := str(uuid.uuid4())] = Command(process, echo=not body.get("suppressInputEcho"))
        return web.json_response({"cmdId": name}, status=202)

    async def send_input(self, request):
        command = self._command(request)
        if command.ended:
            raise Refusal(410, "command has already completed")
        data = (await request.json())["data"].removesuffix("\n").encode() + b"\n"
        await command.process.write(data)
        if command.echo:
            command.record(STDOUT, data)
        return web.Response(status=204)

    async def follow(self, request):
        command, sent = self._command(request), 0
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        self.followers.add(request.transport)
        answering_pings = asyncio.create_task(socket.receive())
        with contextlib.suppress(ConnectionError):
            while sent < len(command.log) or not command.ended:
                if piece := bytes(command.log[sent : sent + 4093]):  # cut anywhere, markers too
                    sent += len(piece)
                    await socket.send_bytes(piece)
                else:
                    command.changed.clear()
                    await command.changed.wait()
        await socket.close()
        answering_pings.cancel()
        return socket

    async def upload(self, request):
        paths = {}
        async for part in await request.multipart():
            index, _, field = part.name.partition(".")
            if field == "path":
                paths[index] = await part.text()
            elif index not in paths:
                raise Refusal(400, f"{index}: missing .path metadata")
            else:
                await self.box.upload(paths[index], bytes(await part.read()))
        return web.Response()

    async def download(self, request):
        parts = MultipartWriter("form-data")
        for path in (await request.json())["paths"]:
            try:
                name, part = "file", parts.append(await self.box.download(path))
            except SandboxError as error:
                body = {"statusCode": 404, "message": str(error), "code": "FILE_NOT_FOUND"}
                name, part = "error", parts.append(json.dumps(body), {"Content-Type": "application/json"})
            part.set_content_disposition("form-data", quote_fields=False, name=name, filename=path)
        return web.Response(body=parts)
