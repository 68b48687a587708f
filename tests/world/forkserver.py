"""Starts `sayso` commands by forking a process that has already paid for the imports.

A fork's /proc/PID/environ shows the server's environment rather than its own, so a test that looks
there, or that times a start, should use a plain subprocess: `World()` with no fork server.
FORK_PRELUDE=module:function in a fork's environment is called in the fork, before the command.
"""

import asyncio
import atexit
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}
LIBRARIES = """
    litellm dbos aiosqlite alembic.command alembic.config alembic.ddl alembic.runtime.migration psycopg
    sqlalchemy.dialects.sqlite sqlalchemy.dialects.postgresql githubkit httpcore anyio._backends._asyncio jwt
    slack_bolt.async_app slack_bolt.adapter.socket_mode.async_handler slack_bolt.adapter.aiohttp
"""
PACKAGES = ("agent", "bot", "github_ops", "policies")
NOT_PRELOADED = ("__main__", "demo", "migrations.", "daytona", "coder", "remote", "mcp", "skills.")


class Fork:
    """The part of `asyncio.subprocess.Process` that a world uses."""

    def __init__(self, pid, reader, writer):
        self.pid = pid
        self.returncode = None
        self._exit = asyncio.create_task(self._watch(reader, writer))

    async def wait(self):
        return await asyncio.shield(self._exit)

    async def _watch(self, reader, writer):
        try:
            self.returncode = int(await reader.readline() or -signal.SIGKILL)
        finally:
            writer.close()
        return self.returncode


class ForkServer:
    """A context manager. Its forks are killed when it ends, or when the process that made it does."""

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="sayso-forks-")
        self._address = f"{self._folder.name}/socket"
        with socket.create_server(self._address, family=socket.AF_UNIX) as listener:
            self._server = subprocess.Popen(
                [sys.executable, "-u", "-P", __file__, str(listener.fileno())],
                env={"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "LANG": "C.UTF-8", **OFFLINE},
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        return self

    def __exit__(self, *_):
        self._server.communicate()
        self._folder.cleanup()

    async def spawn(self, arguments, env, cwd, stdin, stdout, stderr):
        reader, writer = await asyncio.open_unix_connection(self._address)
        order = {"arguments": arguments, "env": env, "cwd": cwd, "streams": [stdin, stdout, stderr]}
        writer.write(json.dumps(order, default=str).encode() + b"\n")
        return Fork(int(await reader.readline()), reader, writer)


async def spawn_plainly(arguments, env, cwd, stdin, stdout, stderr):
    with Path(stdin).open("rb") as source, stdout.open("ab") as output, stderr.open("ab") as errors:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-u", "-m", "bot", *map(str, arguments)),
            env={"PYTHONPATH": str(ROOT), **env},
            cwd=cwd,
            stdin=source,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )


def _preload():
    names = [*LIBRARIES.split(), *PACKAGES]
    for name in names:
        # A module that cannot be imported fails again in the fork that needs it, where the test sees why.
        with suppress(Exception):
            module = importlib.import_module(name)
            if name.startswith(PACKAGES):
                inside = (
                    each.name for each in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")
                )
                names += [each for each in inside if not any(part in each for part in NOT_PRELOADED)]
    gc.freeze()


def _serve(listener):
    children = {}
    while True:
        ready, _, _ = select.select([listener, sys.stdin], [], [], 0.02 if children else None)
        if sys.stdin in ready:
            for pid in children:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        if listener in ready:
            connection, _ = listener.accept()
            with connection.makefile() as lines:
                order = json.loads(lines.readline() or "null")
            if order and (pid := os.fork()):
                children[pid] = connection
                _tell(connection, pid)
            elif order:
                for inherited in (listener, connection, *children.values()):
                    inherited.close()
                _become_sayso(**order)
        while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with children.pop(ended[0]) as connection:
                _tell(connection, os.waitstatus_to_exitcode(ended[1]))


def _tell(connection, number):
    with suppress(OSError):
        connection.sendall(b"%d\n" % number)


def _become_sayso(arguments, env, cwd, streams):
    code = 1
    try:
        os.setsid()
        for number, path in enumerate(streams):
            opened = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY)
            os.dup2(opened, number)
            os.close(opened)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        tempfile.tempdir = None
        sys.argv = ["sayso", *arguments]
        gc.enable()
        if prelude := os.environ.pop("FORK_PRELUDE", None):
            pkgutil.resolve_name(prelude)()
        importlib.import_module("bot.cli").main()
        code = 0
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        # An ordinary exit, but for the second that it takes to tear down every module.
        threading._shutdown()
        atexit._run_exitfuncs()
        os._exit(code if isinstance(code, int) else 1)


if __name__ == "__main__":
    gc.disable()
    _preload()
    _serve(socket.socket(fileno=int(sys.argv[1])))
