"""read, write and edit. Arguments come as JSON on standard input; a refusal is an exit with a message."""

# Start-up time and old interpreters rule out pathlib and unquoted generics here.
# ruff: noqa: PTH101, PTH103, PTH105, PTH108, PTH110, PTH112, PTH113, PTH116, PTH118, PTH120, PTH123, PTH202

import codecs
import json
import os
import re
import stat
import sys

MAX_LINES = 2000
MAX_CHARS = 50000
MAX_LINE = 2000
MAX_EDIT = 32 * 1024 * 1024
PIECE = 1024 * 1024


def encoding_of(path: str) -> str:
    """Refuses all but a regular text file. The encodings named here leave a BOM in the text."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        sys.exit(
            path + (" is a folder. List it with glob." if stat.S_ISDIR(mode) else " is not a regular file.")
        )
    with open(path, "rb") as file:
        start = file.read(8192)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16-le" if start.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
    if b"\0" in start:
        sys.exit(f"{path} is a binary file of {os.path.getsize(path):,} bytes. Open it with python or bash.")
    return "utf-8"


def read(path: str, offset: int, limit: int) -> str:
    shown: list[str] = []
    number = size = 0
    with open(path, encoding=encoding_of(path), errors="replace", newline="\n") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 2), ""), 1):
            length, rest = len(line), line
            while rest and not rest.endswith("\n"):
                rest = file.readline(PIECE)
                length += len(rest)
            if number < offset:
                continue
            text = line.rstrip("\r\n").lstrip("\ufeff" if number == 1 else "")
            if length > len(line):
                text = (
                    f"{text[:MAX_LINE]} [... line cut: about {length:,} characters. Use bash for the rest.]"
                )
            size += len(text) + 8
            if len(shown) == min(limit, MAX_LINES) or size > MAX_CHARS:
                shown.append(f"[The file goes on. Read on with offset={number}.]")
                break
            shown.append(f"{number}\t{text}")
    if number and not shown:
        sys.exit(f"{path} has only {number} lines, so there is no line {offset}.")
    return "\n".join(shown) or "(the file is empty)"


def write(path: str, content: str) -> str:
    if os.path.isdir(path) or path.endswith("/"):
        sys.exit(f"{path} names a folder. Give a file's path.")
    data = content.encode()
    save(path, data)
    return f"Wrote {len(data):,} bytes to {path}."


def edit(path: str, old: str, new: str, every: bool) -> str:
    if old == new:
        sys.exit("old_string and new_string are the same, so there is nothing to change.")
    encoding = encoding_of(path)
    if os.path.getsize(path) > MAX_EDIT:
        sys.exit(f"{path} is over the limit of {MAX_EDIT // 2**20} MB for edit. Use bash or python.")
    keep = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    with open(path, "rb") as file:
        text = file.read().decode(encoding, keep)
    # read shows no carriage returns, so a line break stands for whichever kind the file has there.
    loose = "\r\n" in text and "\r" not in old + new
    pattern = re.compile("\r?\n".join(map(re.escape, old.split("\n"))) if loose else re.escape(old))
    first = pattern.search(text)
    if not first:
        sys.exit(f"old_string is not in {path}. {why_missing(text, old)}")
    if not every and pattern.search(text, first.start() + 1 + first.group().startswith("\r\n")):
        count = max(2, len(pattern.findall(text)))
        sys.exit(f"old_string occurs {count} times in {path}. Add the lines around it, or set replace_all.")

    def replacement(match: "re.Match[str]") -> str:
        if not loose or "\n" not in new:
            return new
        end = text.find("\n", match.start())
        end = text.rfind("\n") if end < 0 else end
        return new.replace("\n", "\r\n") if text[end - 1 : end] == "\r" else new

    edited, count = pattern.subn(replacement, text)
    save(path, edited.encode(encoding, keep))
    line = text.count("\n", 0, first.start()) + 1
    return f"Edited {path} at line {line}." if count == 1 else f"Replaced {count} occurrences in {path}."


def why_missing(text: str, old: str) -> str:
    if "\ufffd" in old:
        return "\ufffd stands for a byte that is not UTF-8: choose text that has none."
    if old.strip() and " ".join(old.split()) in " ".join(text.split()):
        return "The same words are there with other spaces or tabs: copy them exactly."
    return "Read the file again and copy the text exactly, without line numbers."


def save(path: str, data: bytes) -> None:
    """All or nothing, so that a full disk loses no work. A symlink stays one, and the mode is kept."""
    target = os.path.realpath(path)
    exists = os.path.exists(target)
    if exists and not os.path.isfile(target):
        sys.exit(f"{path} is not a regular file.")
    if exists and not os.access(target, os.W_OK):
        sys.exit(f"{path} is read-only.")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    partial = os.path.join(os.path.dirname(target), f".{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if exists:
                os.chmod(partial, stat.S_IMODE(os.stat(target).st_mode))
            file.write(data)
        os.replace(partial, target)
    finally:
        if os.path.exists(partial):
            os.unlink(partial)


if __name__ == "__main__":
    job, arguments = sys.argv[1], json.load(sys.stdin)
    try:
        sys.stdout.buffer.write(globals()[job](**arguments).encode(errors="replace"))
    except (OSError, UnicodeError) as error:
        sys.exit(f"Cannot {job} {arguments['path']}: {getattr(error, 'strerror', error)}.")
