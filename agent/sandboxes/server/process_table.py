"""The command server's view of the processes around it. Its source is sent ahead of `program.py`'s."""

# Start-up time and old interpreters rule out pathlib, contextlib and unquoted generics here.
# ruff: noqa: PTH110, PTH115, PTH116, PTH123, PTH208, SIM105, UP037

import os
import signal
import time

PAGE = os.sysconf("SC_PAGE_SIZE")
TICKS = os.sysconf("SC_CLK_TCK")


class Entry:
    """One process. `memory` is its resident bytes, and `cpu` the seconds that it and its children used."""

    def __init__(self, pid: int, parent: int, group: int, running: bool) -> None:
        self.pid, self.parent, self.group, self.running = pid, parent, group, running
        self.threads, self.memory, self.cpu = 1, 0, 0.0


def read_proc(pid: int, name: str) -> bytes:
    try:
        with open("/proc/" + str(pid) + "/" + name, "rb") as file:
            return file.read()
    except OSError:
        return b""


def processes() -> "list[Entry]":
    found = []
    if not os.path.exists("/proc/self/stat"):
        with os.popen("exec /bin/ps -axo pid=,ppid=,pgid=,stat=,rss=,comm=") as listing:
            for row in (line.split() for line in listing):
                if row[-1] != "/bin/ps":
                    found.append(Entry(int(row[0]), int(row[1]), int(row[2]), row[3][0] != "Z"))
                    found[-1].memory = int(row[4]) * 1024
        return found
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        stat = read_proc(pid, "stat").rpartition(b")")[2].split()
        if stat:
            entry = Entry(pid, int(stat[1]), int(stat[2]), stat[0] != b"Z")
            entry.threads, entry.memory = int(stat[17]), int(stat[21]) * PAGE
            entry.cpu = sum(map(int, stat[11:15])) / TICKS
            found.append(entry)
    return found


def trees(parents: "list[int]") -> "list[list[Entry]]":
    """Each child of `parents` that is not one of them, followed by its descendants."""
    children: "dict[int, list[Entry]]" = {}
    for entry in processes():
        if entry.pid not in parents:
            children.setdefault(entry.parent, []).append(entry)
    found = [[root] for parent in parents for root in children.pop(parent, [])]
    for tree in found:
        for entry in tree:
            tree.extend(children.pop(entry.pid, []))
    return [tree for tree in found if any(entry.running for entry in tree)]


def command_line(pid: int) -> bytes:
    line = read_proc(pid, "cmdline").replace(b"\0", b" ").strip()
    return b"bash" if b'eval "$__command"' in line else line[:120] or b"process %d" % pid


def own_memory(entry: Entry) -> int:
    """Its share of the memory that cannot be dropped. Resident size counts shared pages once a process."""
    rows = [line.split() for line in read_proc(entry.pid, "smaps_rollup").splitlines()[1:]]
    sizes = {row[0]: int(row[1]) * 1024 for row in rows}
    return sizes.get(b"Pss:", entry.memory) - sizes.get(b"Pss_File:", 0) + sizes.get(b"SwapPss:", 0)


def deleted_file_bytes(entries: "list[Entry]") -> int:
    """The disk that is held by files which are open but deleted, and so hidden from `du`."""
    sizes = {}
    for entry in entries:
        try:
            folder = "/proc/" + str(entry.pid) + "/fd/"
            for fd in os.listdir(folder):
                target = os.readlink(folder + fd)
                if target.endswith(" (deleted)") and not target.startswith(("/memfd:", "/dev/")):
                    stat = os.stat(folder + fd)
                    sizes[stat.st_dev, stat.st_ino] = stat.st_blocks * 512
        except OSError:
            continue
    return sum(sizes.values())


def demote(tree: "list[Entry]") -> None:
    """Gives a long computation the lowest priority, so that short commands elsewhere do not wait for it."""
    for group, pid in {entry.group: entry.pid for entry in tree}.items():
        try:
            os.setpriority(os.PRIO_PGRP, group, 19)
            # Where Linux shares the processor out by session, a process's own priority counts only within it.
            if read_proc(pid, "autogroup").endswith(b" nice 0\n"):
                with open("/proc/" + str(pid) + "/autogroup", "w") as file:
                    file.write("5")
        except OSError:
            pass


def signal_process(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        pass


def kill_descendants(root: int, group: int = -1, spare: int = -1) -> None:
    """`root` adopts its orphans, so leaving the session or forking twice hides nothing."""
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        children: "dict[int, list[Entry]]" = {}
        for entry in processes():
            if entry.pid not in (root, spare):
                children.setdefault(root if entry.group == group else entry.parent, []).append(entry)
        doomed = children.pop(root, [])
        for entry in doomed:
            signal_process(entry.pid, signal.SIGKILL)
            doomed.extend(children.pop(entry.pid, []))
        if not any(entry.running for entry in doomed):
            return
        time.sleep(0.002)
