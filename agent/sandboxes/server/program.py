"""The command server. It runs inside a sandbox, from its source text, on Python 3.6 or later.

Each frame is one line of printable ASCII, `@kind job field...` with base64 fields, so that it survives
a terminal or a log. `client.py` is the other end. When its input ends, it kills all that it started.
"""

# Start-up time and old interpreters rule out pathlib, contextlib and unquoted generics here.
# ruff: noqa: PTH109, UP037

import binascii
import os
import resource
import select
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # In the sandbox, that module's source comes ahead of this one's.
    from agent.sandboxes.server.process_table import (
        Entry,
        command_line,
        deleted_file_bytes,
        demote,
        kill_descendants,
        own_memory,
        signal_process,
        trees,
    )

CHUNK = 48 * 1024
WINDOW = 64  # pieces of a stream that may be unread on the host
GRACE = 0.1  # how long output may lag behind the shell's exit
# The text comes on a pipe, since an argument is limited in length. `exit` keeps bash from replacing itself.
SHELL = b'IFS= read -r -d "" -u 3 __command; exec 3<&-; eval "$__command"; exit'
# The shell does this itself, since a fork of the server may not write to its own /proc.
KILLED_FIRST = b"{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; "
NICENESS = 5
LONG_COMPUTATION = 3.0  # seconds of processor time
PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 4, 15, 36

try:
    import ctypes

    PRCTL = ctypes.CDLL(None).prctl
except (ImportError, AttributeError, OSError):
    PRCTL = None  # type: ignore[assignment]


def prctl(option: int, value: "int | bytes") -> None:
    if PRCTL is not None:
        PRCTL(option, value, 0, 0, 0)


def send(kind: bytes, job: bytes, *fields: bytes) -> None:
    line = b" ".join([b"@" + kind, job] + [binascii.b2a_base64(f, newline=False) for f in fields]) + b"\n"
    while line:
        line = line[os.write(1, line) :]


def describe(tree: "list[Entry]") -> bytes:
    """The first command line that is not that of a command's own shell, which says nothing."""
    lines = (command_line(entry.pid) for entry in tree)
    return next((line for line in lines if line != b"bash"), b"bash")


class Output:
    """One stream of a command. With a limit its head is sent at once and its tail at the end."""

    def __init__(self, kind: bytes, job: bytes, limit: "int | None") -> None:
        self.kind, self.job, self.limit = kind, job, limit
        self.tail = bytearray()
        self.total = 0
        self.credit = WINDOW
        self.wanted = True

    def add(self, data: bytes) -> None:
        if self.limit is None:
            self.credit -= 1
            send(self.kind, self.job, data)
            return
        room = max(0, self.limit // 2 - self.total)
        self.total += len(data)
        if room:
            send(self.kind, self.job, data[:room])
        self.tail += data[room:]
        del self.tail[: max(0, len(self.tail) - (self.limit - self.limit // 2))]

    def finish(self) -> bool:
        """Sends the tail, and says whether anything was left out."""
        for start in range(0, len(self.tail), CHUNK):
            send(self.kind, self.job, bytes(self.tail[start : start + CHUNK]))
        self.wanted, self.tail, self.credit = False, bytearray(), 1
        return self.limit is not None and self.total > self.limit


class Input:
    def __init__(self, fd: int, job: bytes, data: bytes = b"", ending: bool = False) -> None:
        self.fd, self.job, self.pending, self.ending = fd, job, bytearray(data), ending
        self.watched = False
        os.set_blocking(fd, False)

    def flush(self) -> None:
        try:
            if self.pending:
                del self.pending[: os.write(self.fd, self.pending)]
        except BlockingIOError:
            pass
        except OSError:
            self.close()
        if not self.pending and self.ending:
            self.close()
        if not self.pending and self.watched:
            self.watched = False
            send(b"taken", self.job)

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
        self.fd, self.pending = -1, bytearray()


class Job:
    def __init__(self, pid: int, script: Input, stdin: Input, outputs: "dict[int, Output]") -> None:
        self.pid, self.script, self.stdin, self.outputs = pid, script, stdin, outputs
        self.code: "int | None" = None
        self.deadline = float("inf")


class Server:
    def __init__(self) -> None:
        self.jobs: "dict[bytes, Job]" = {}
        self.outputs: "dict[int, Output]" = {}
        self.limits: "dict[int, int]" = {}
        self.low_priority = False
        self.shared_memory = b""  # a memory-backed folder that is this sandbox's alone
        folders = ["/bin", "/usr/bin", *os.environ.get("PATH", "").split(":")]
        self.bash = next((f + "/bash" for f in folders if os.access(f + "/bash", os.X_OK)), "/bin/bash")

    def on_limit(self, job: bytes, name: bytes, value: bytes) -> None:
        kind = getattr(resource, name.decode())
        hard = resource.getrlimit(kind)[1]
        self.limits[kind] = int(value) if hard == resource.RLIM_INFINITY else min(int(value), hard)

    def on_low_priority(self, job: bytes) -> None:
        self.low_priority = True

    def on_shared_memory(self, job: bytes, folder: bytes) -> None:
        self.shared_memory = folder

    def on_usage(self, job: bytes, exact: bytes) -> None:
        """A command's orphans stay under its shell while it runs, and then pass to this server's parent."""
        jobs = {running.pid: name for name, running in self.jobs.items() if running.code is None}
        found, rows, in_files = trees([os.getpid(), os.getppid()]), [], 0
        for tree in found:
            if self.low_priority and sum(entry.cpu for entry in tree) > LONG_COMPUTATION:
                demote(tree)
            sizes = {e.pid: own_memory(e) if exact == b"exact" else e.memory for e in tree}
            counts = (len(tree), sum(entry.threads for entry in tree), sum(sizes.values()))
            root, largest = tree[0].pid, max(sizes, key=sizes.__getitem__)
            row = [b"%d" % root, jobs.get(root, b"0")] + [b"%d" % count for count in counts]
            rows.append(b"\0".join([*row, describe(tree), command_line(largest)]))
        if self.shared_memory:
            volume = os.statvfs(self.shared_memory)
            in_files = (volume.f_blocks - volume.f_bfree) * volume.f_frsize
        deleted = deleted_file_bytes([entry for tree in found for entry in tree]) if exact == b"exact" else 0
        send(b"usage", job, b"%d" % in_files, b"%d" % deleted, *rows)

    def on_pause(self, job: bytes, *roots: bytes) -> None:
        for tree in trees([os.getpid(), os.getppid()]):
            for entry in tree if b"%d" % tree[0].pid in roots else ():
                signal_process(entry.pid, signal.SIGSTOP)

    def on_end_background(self, job: bytes, *roots: bytes) -> None:
        """Ends those trees, or all. All is surer, since a tree's orphans leave it."""
        for tree in trees([os.getppid()]) if roots else ():
            if b"%d" % tree[0].pid in roots and tree[0].pid != os.getpid():
                signal_process(tree[0].pid, signal.SIGSTOP)
                kill_descendants(tree[0].pid)
                signal_process(tree[0].pid, signal.SIGKILL)
        if not roots:
            kill_descendants(os.getppid(), spare=os.getpid())

    def on_listen(self, job: bytes, carrier: bytes, *ports: bytes) -> None:
        """Listens on this sandbox's loopback, and hands the sockets to the host over a unix socket."""
        import _socket as socket

        host = socket.socket(fileno=int(carrier))
        for port in ports:
            listener = socket.socket()
            listener.bind(("127.0.0.1", int(port)))
            listener.listen(128)
            rights = listener.fileno().to_bytes(4, sys.byteorder)
            host.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)])
            listener.close()
        host.close()

    def on_run(self, job: bytes, text: bytes, cwd: bytes, mode: bytes, limit: bytes, *env: bytes) -> None:
        fds: "list[int]" = []
        variables = dict(pair.split(b"=", 1) for pair in env)
        try:
            os.chdir(cwd)
            for _ in range(4):
                fds += os.pipe()
            pid = os.fork()
        except OSError as error:
            for fd in fds:
                os.close(fd)
            send(b"failed", job, str(error.strerror).encode())
            return
        theirs = [fds[0], fds[3], fds[5], fds[6]]
        if pid == 0:
            self.become_shell(theirs, variables)
        for fd in theirs:
            os.close(fd)
        outputs = {
            fds[2]: Output(b"out", job, None if mode == b"stream" else int(limit)),
            fds[4]: Output(b"err", job, int(limit)),
        }
        for fd in outputs:
            os.set_blocking(fd, False)
        self.outputs.update(outputs)
        self.jobs[job] = Job(pid, Input(fds[7], job, text + b"\0", True), Input(fds[1], job), outputs)
        self.jobs[job].script.flush()
        if mode == b"stream":
            send(b"started", job)

    def become_shell(self, fds: "list[int]", env: "dict[bytes, bytes]") -> None:
        try:
            os.setsid()
            prctl(PR_SET_CHILD_SUBREAPER, 1)
            for target, fd in enumerate(fds):
                os.dup2(fd, target)
            for kind, value in self.limits.items():
                resource.setrlimit(kind, (value, value))
            if self.low_priority:
                os.nice(NICENESS)
            os.execve(self.bash, [b"bash", b"-c", KILLED_FIRST * self.low_priority + SHELL], env)
        except (OSError, ValueError) as error:
            os.write(2, ("Cannot run bash: " + str(error) + "\n").encode())
        finally:
            os._exit(127)

    def on_in(self, job: bytes, data: bytes, then: bytes) -> None:
        if job in self.jobs:
            stdin = self.jobs[job].stdin
            stdin.pending += data
            stdin.ending |= then == b"close"
            stdin.watched |= then == b"tell"
            stdin.flush()

    def on_more(self, job: bytes) -> None:
        for output in self.jobs[job].outputs.values() if job in self.jobs else ():
            output.credit += WINDOW // 2

    def on_kill(self, job: bytes) -> None:
        if job in self.jobs:
            pid, running = self.jobs[job].pid, self.jobs[job].code is None
            if running:
                signal_process(pid, signal.SIGSTOP)
            kill_descendants(pid, group=pid)
            if running:
                signal_process(pid, signal.SIGKILL)

    def read(self, fd: int) -> bool:
        """Background processes keep their pipes; what they write after their command's end is dropped."""
        try:
            data = os.read(fd, CHUNK)
        except BlockingIOError:
            return False
        if not data:
            os.close(fd)
            del self.outputs[fd]
        elif self.outputs[fd].wanted:
            self.outputs[fd].add(data)
        return bool(data)

    def reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            for job in self.jobs.values():
                if job.pid == pid and job.code is None:
                    job.code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
                    job.deadline = time.monotonic() + GRACE

    def report(self) -> None:
        for name, job in list(self.jobs.items()):
            still_open = [fd for fd, output in job.outputs.items() if self.outputs.get(fd) is output]
            if job.code is None or (still_open and time.monotonic() < job.deadline):
                continue
            for fd in still_open:
                for _ in range(24):  # more than the largest pipe holds
                    if not self.read(fd):
                        break
            cut = [output.finish() for output in job.outputs.values()]
            job.script.close()
            job.stdin.close()
            del self.jobs[name]
            send(b"exit", name, b"%d" % job.code, b"cut" if any(cut) else b"whole")

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        # Handlers, unlike ignored signals, are not passed on to commands.
        for number in (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)
        send(b"ready", b"0", os.getcwdb(), *[key + b"=" + value for key, value in os.environb.items()])
        received = bytearray()
        while True:
            inputs = {i.fd: i for job in self.jobs.values() for i in (job.script, job.stdin) if i.pending}
            poll = select.poll()
            for fd in [0, woken] + [fd for fd, output in self.outputs.items() if output.credit > 0]:
                poll.register(fd, select.POLLIN)
            for fd in inputs:
                poll.register(fd, select.POLLOUT)
            lagging = any(job.code is not None for job in self.jobs.values())
            ready = dict(poll.poll(20 if lagging else None))
            for fd in ready:
                if fd in inputs:
                    inputs[fd].flush()
                elif fd in self.outputs:
                    self.read(fd)
            if woken in ready:
                os.read(woken, 4096)
                self.reap()
            self.report()
            if 0 in ready:
                data = os.read(0, 1 << 18)
                received += data
                *lines, received = received.split(b"\n") if b"\n" in data else [received]
                if not data or not all(self.obey(bytes(line).rstrip(b"\r")) for line in lines):
                    return

    def obey(self, line: bytes) -> bool:
        if not line.startswith(b"@"):
            return True
        kind, job, *fields = line[1:].split(b" ")
        if kind != b"quit":
            HANDLERS[kind](self, job, *map(binascii.a2b_base64, fields))
        return kind != b"quit"


HANDLERS: "dict[bytes, Callable[..., None]]" = {
    b"run": Server.on_run,
    b"in": Server.on_in,
    b"more": Server.on_more,
    b"kill": Server.on_kill,
    b"listen": Server.on_listen,
    b"limit": Server.on_limit,
    b"low_priority": Server.on_low_priority,
    b"shared_memory": Server.on_shared_memory,
    b"usage": Server.on_usage,
    b"pause": Server.on_pause,
    b"end_background": Server.on_end_background,
}


def main() -> None:
    # Under this name `pkill python` misses it, and commands cannot read its memory or descriptors.
    prctl(PR_SET_NAME, b"sayso-server")
    prctl(PR_SET_DUMPABLE, 0)
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    os.dup2(2, 3, inheritable=False)  # keeps 3 out of the pipes' way
    server = os.fork()
    try:
        if server:  # the parent only cleans up, however the server ends
            while os.wait()[0] != server:
                pass
        else:
            Server().serve()
    finally:
        kill_descendants(os.getpid())
    os._exit(0)


if __name__ == "__main__":
    main()
