"""Folders that are whole or absent, whenever the process is killed."""

import asyncio
import fcntl
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

_SEAL = "sayso-seal"


def read_seal(folder: Path) -> str | None:
    """What the folder was sealed with, if it is whole. Counts as a use."""
    try:
        os.utime(folder / _SEAL)
        return (folder / _SEAL).read_text() or None
    except FileNotFoundError:
        return None


def seal(folder: Path, text: str) -> None:
    """The last step in making a folder."""
    draft = folder / f"{_SEAL}.new"
    draft.write_text(text)
    draft.replace(folder / _SEAL)


def remove(folder: Path) -> None:
    (folder / _SEAL).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def idle_seconds(folder: Path) -> float:
    try:
        return time.time() - (folder / _SEAL).stat().st_mtime
    except FileNotFoundError:
        return float("inf")


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[int]:
    """A lock among processes, which the kernel frees. A child that is given the descriptor holds it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.02)
        yield descriptor
    finally:
        os.close(descriptor)
