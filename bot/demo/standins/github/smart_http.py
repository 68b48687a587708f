"""Git over HTTP: the token is checked here, and real `git http-backend` does the rest."""

import asyncio
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from aiohttp import web

from bot.demo.standins.github.app import covers
from bot.demo.standins.github.git import git
from bot.demo.standins.github.records import ZERO, Refusal
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.state import Request

SETTINGS = ("receive.fsckObjects=true", "receive.autogc=false", "uploadpack.allowAnySHA1InWant=true")
HOOK_DECLINED = b"pre-receive hook declined"


def install_hook(root: Path) -> None:
    hook = root / "pre-receive"
    hook.write_bytes(resources.files(__package__).joinpath("pre-receive.sh").read_bytes())
    hook.chmod(0o755)


async def serve_git(request: Request, root: Path, body: bytes) -> web.Response:
    pushing = "git-receive-pack" in (request["service"], request.http.query.get("service"))
    named = request.state.repositories.get(f"{request['owner']}/{request['repo']}".lower())
    if named and not (named.private or pushing or request.credential):
        return await _backend(request, named, root, body)
    try:
        repo = request.repo("contents", "write" if pushing else "read")
    except Refusal as refusal:
        return git_refusal(refusal)
    if request["service"] == "git-receive-pack":
        return await _receive(request, repo, root, body)
    return await _backend(request, repo, root, body)


def git_refusal(refusal: Refusal) -> web.Response:
    text = {
        401: "Invalid username or token.",
        403: "Write access to repository not granted.",
        404: "Repository not found.",
    }[refusal.status]
    headers = {"WWW-Authenticate": 'Basic realm="GitHub"'} if refusal.status == 401 else {}
    return web.Response(status=refusal.status, text=text, headers=headers)


async def _receive(request: Request, repo: Repository, root: Path, body: bytes) -> web.Response:
    state, token = request.state, request.token
    reason, signers = repo.path / "refusal", repo.path / "signers"
    rules = ([] if repo.app_bypasses else repo.rules) + [(pattern, "protected") for pattern in repo.protected]
    async with repo.lock:
        if state.signing_keys:
            await asyncio.to_thread(signers.write_text, "".join(f"* {key}\n" for key in state.signing_keys))
        before = await repo.refs()
        repo.received.append(len(body))
        response = await _backend(
            request,
            repo,
            root,
            body,
            RULES=" ".join(f"{pattern}:{rule}" for pattern, rule in rules),
            WORKFLOWS="yes" if covers(token.permissions, "workflows", "write") else "",
            TIMES_OUT="yes" if repo.workflow_check_timeouts else "",
            SECRET=repo.blocked_secret or "",
            SIGNERS=str(signers),
            REASON=str(reason),
        )
        after = await repo.refs()
        repo.workflow_check_timeouts = max(0, repo.workflow_check_timeouts - 1)
        for ref in sorted(before | after):
            if before.get(ref) != after.get(ref):
                move = await repo.record(ref, before.get(ref, ZERO), after.get(ref, ZERO), state.app.login)
                state.note_push(repo, move, token)
        if isinstance(response.body, bytes) and HOOK_DECLINED in response.body:
            response.body = _reword(response.body, await asyncio.to_thread(reason.read_bytes))
    return response


async def _backend(request: Request, repo: Repository, root: Path, body: bytes, **hook: str) -> web.Response:
    http = request.http
    # aiohttp has already undone any chunking and gzip.
    output = await git(
        root,
        *(part for setting in (*SETTINGS, f"core.hooksPath={root}") for part in ("-c", setting)),
        "http-backend",
        stdin=body,
        GIT_PROJECT_ROOT=str(root),
        GIT_HTTP_EXPORT_ALL="1",
        GIT_PROTOCOL=http.headers.get("Git-Protocol", ""),
        PATH_INFO=f"/{repo.path.name}/{request['service']}",
        QUERY_STRING=http.query_string,
        REQUEST_METHOD=http.method,
        CONTENT_TYPE=http.content_type,
        CONTENT_LENGTH=str(len(body)),
        REMOTE_USER="x-access-token",
        **hook,
    )
    head, _, content = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=content)


def _reword(report: bytes, reason: bytes) -> bytes:
    """Put GitHub's reason on the ref's status line, where a hook cannot write."""
    packets = list(_unpack(report))
    statuses = _unpack(b"".join(packet[1:] for packet in packets if packet[:1] == b"\1"))
    reworded = b"".join(_pack(status.replace(HOOK_DECLINED, reason)) for status in statuses)
    messages = b"".join(_pack(packet) for packet in packets if packet[:1] == b"\2")
    return messages + _pack(b"\1" + reworded + b"0000") + b"0000"


def _unpack(stream: bytes) -> Iterator[bytes]:
    while stream and (size := int(stream[:4], 16)):
        yield stream[4:size]
        stream = stream[size:]


def _pack(packet: bytes) -> bytes:
    return b"%04x%s" % (len(packet) + 4, packet)
