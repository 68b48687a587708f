"""read, write and edit. The sandbox only loads and saves bytes; their meaning is worked out here."""

import asyncio
import base64
from importlib.resources import files

from agent.errors import ToolError
from agent.images import fit_image, is_image
from agent.tools.base import ToolOutput
from agent.tools.programs import Programs
from agent.tools.text_file import TextFile, numbered

PROGRAM = (files("agent.tools") / "inside/files.py").read_text("utf-8")
DEFAULT_LINES, DEFAULT_CHARS = 300, 12_000
MAX_LINES, MAX_CHARS = 2000, 50_000
FIRST_LOAD = 512 * 1024
MAX_FILE = 32 * 1024 * 1024


async def read_file(programs: Programs, path: str, offset: int, limit: int) -> ToolOutput:
    """A page of about `DEFAULT_CHARS`, which grows with `limit`. A long file's start costs one small load."""
    for size in (FIRST_LOAD, MAX_FILE):
        data = await _load(programs, path, size + 2)  # even, so that UTF-16 is cut between characters
        whole = len(data) <= size
        if not is_image(data):
            if page := await asyncio.to_thread(_page, path, data, offset, limit, whole):
                return ToolOutput(page)
        elif whole:
            return await _picture(path, data)
    raise _too_large(path, "read")


async def write_file(programs: Programs, path: str, content: str) -> ToolOutput:
    before = await _load(programs, path, MAX_FILE, missing_ok=True)
    data = await asyncio.to_thread(lambda: TextFile.decode(path, before).replaced_by(content))
    await _save(programs, path, data)
    kept = " It keeps its own encoding and line endings." * (data != content.encode())
    return ToolOutput(f"Wrote {len(data):,} bytes to {path}.{kept}")


async def edit_file(programs: Programs, path: str, old: str, new: str, *, every: bool) -> ToolOutput:
    before = await _load(programs, path, MAX_FILE + 1)
    if len(before) > MAX_FILE:
        raise _too_large(path, "edit")
    data, done = await asyncio.to_thread(lambda: TextFile.decode(path, before).edited(old, new, every=every))
    await _save(programs, path, data)
    return ToolOutput(done)


def _page(path: str, data: bytes, offset: int, limit: int, whole: bool) -> str | None:
    """None if the page runs past the part of the file that was loaded."""
    lines = TextFile.decode(path, data).lines()
    if whole and lines and offset > len(lines):
        raise ToolError(f"{path} has only {len(lines)} lines, so there is no line {offset}.")
    room = min(max(DEFAULT_CHARS * limit // DEFAULT_LINES, DEFAULT_CHARS), MAX_CHARS)
    shown: list[str] = []
    for number, line in enumerate(lines[offset - 1 : offset + MAX_LINES], offset):
        text = numbered(number, line)
        room -= len(text) + 1
        if len(shown) == min(limit, MAX_LINES) or room < 0:
            end = f" to line {len(lines)}" * whole
            return "\n".join([*shown, f"[The file goes on{end}. Read on with offset={number}.]"])
        shown.append(text)
    return ("\n".join(shown) or "(the file is empty)") if whole else None


async def _picture(path: str, data: bytes) -> ToolOutput:
    try:
        image, size = await asyncio.to_thread(fit_image, data)
    except ValueError as error:
        raise ToolError(f"Cannot show the image {path}: {error}.") from None
    return ToolOutput(f"{path} is an image of {size}.", images=(image,))


async def _load(programs: Programs, path: str, limit: int, *, missing_ok: bool = False) -> bytes:
    return await programs.run(PROGRAM, "load", path, {"limit": limit, "missing_ok": missing_ok}, limit)


async def _save(programs: Programs, path: str, data: bytes) -> None:
    await programs.run(PROGRAM, "save", path, {"data": base64.b64encode(data).decode()})


def _too_large(path: str, tool: str) -> ToolError:
    return ToolError(f"{path} is over the limit of {MAX_FILE // 2**20} MB for {tool}. Use bash or python.")
