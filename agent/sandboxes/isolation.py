"""Tries a running sandbox's isolation from inside it."""

import asyncio
import json
import os
import shlex
import tempfile
from dataclasses import dataclass

from agent.errors import SandboxError
from agent.sandboxes.base import Sandbox
from agent.sandboxes.server.client import CommandClient

CONNECT = """
import socket, sys
try:
    socket.create_connection((sys.argv[1], int(sys.argv[2])), float(sys.argv[3])).close()
except OSError:
    print("blocked")
else:
    print("reached")
"""
LOOK = """
import glob, json, os, re, sys
def read(path):
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
pairs = [pair for path in glob.glob("/proc/[0-9]*/environ") for pair in read(path).split("\\0")]
pairs += [name + "=" + value for name, value in os.environ.items()]
secret = re.compile(r"(\\w*(?:TOKEN|SECRET|PASSWORD|API_?KEY|PRIVATE_KEY|SIGNING_KEY)\\w*)=.")
print(json.dumps({
    "privileged": os.getuid() == 0 or bool(re.search(r"CapEff:\\s*0*[1-9a-f]", read("/proc/self/status"))),
    "secrets": sorted({match.group(1) for match in map(secret.match, pairs) if match}),
    "host_files": os.path.exists(sys.argv[1]),
}))
"""


@dataclass(frozen=True)
class Finding:
    name: str  # "network", "user", "credentials" or "files"
    ok: bool
    detail: str


async def can_reach(sandbox: Sandbox | CommandClient, host: str, port: int, *, timeout: float = 3) -> bool:
    """Whether a direct connection succeeds. Raises `SandboxError` if the probe itself fails."""
    answer = await _run(sandbox, CONNECT, host, str(port), str(timeout))
    if answer not in ("blocked", "reached"):
        raise SandboxError(f"The network probe gave no verdict: {answer!r}.")
    return answer == "reached"


async def probe_isolation(sandbox: Sandbox, *, target: tuple[str, int] | None = None) -> list[Finding]:
    """Checks a started sandbox's network, user, variables and view of the host's files.

    The sandbox tries to connect to `target`, by default a listener opened here on the host's loopback.
    That says nothing of a sandbox on another machine, whose own `contained` must therefore hold too.
    """
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as listener:
        host, port = target or listener.sockets[0].getsockname()
        reached = await can_reach(sandbox, host, port)
    with tempfile.NamedTemporaryFile(prefix="sayso-probe-") as canary:
        os.fchmod(canary.fileno(), 0o644)
        seen = json.loads(await _run(sandbox, LOOK, canary.name))

    def finding(name: str, fault: object, bad: str, good: str) -> Finding:
        return Finding(name, not fault, bad if fault else good)

    open_network = (
        f"It reached {host}:{port}." if reached else "It cannot promise that its network is blocked."
    )
    secrets = f"Commands can read {', '.join(seen['secrets'])}."
    return [
        finding("network", reached or not sandbox.contained, open_network, f"It cannot reach {host}:{port}."),
        finding("user", seen["privileged"], "Commands run as root or with capabilities.", "It is not root."),
        finding(
            "credentials", seen["secrets"], secrets, "No variable that it can read is named like a secret."
        ),
        finding("files", seen["host_files"], "It sees the host's files.", "It cannot see the host's files."),
    ]


async def _run(sandbox: Sandbox | CommandClient, script: str, *arguments: str) -> str:
    command = shlex.join(["python3", "-I", "-S", "-", *arguments])
    result = await sandbox.exec(command, cwd="/", stdin=script.encode(), timeout=60)
    if result.exit_code:
        cause = result.stderr.decode(errors="replace").strip()[-300:] or "it timed out"
        raise SandboxError(f"The isolation probe could not run in the sandbox: {cause}")
    return result.stdout.decode(errors="replace").strip()
