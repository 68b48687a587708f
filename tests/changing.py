"""Looking at folders that another process is changing, where `Path.glob` raises if an entry vanishes."""

import os
from contextlib import suppress
from pathlib import Path


def paths_under(folder):
    return [Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files]


def contents(paths):
    """The bytes of each regular file that is still there."""
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            if not path.is_symlink() and path.is_file():
                found[path] = path.read_bytes()
    return found


def of_each_process(name):
    """A file of /proc/PID by process id, for the processes that let it be read."""
    found = {}
    for process in Path("/proc").iterdir():
        with suppress(OSError):
            if process.name.isdigit():
                found[int(process.name)] = (process / name).read_bytes()
    return found
