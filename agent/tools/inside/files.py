"""Loads and saves a file's bytes. Arguments come as JSON on standard input; a refusal exits with its text."""

# Start-up time and old interpreters rule out pathlib and unquoted generics here.
# ruff: noqa: PTH101, PTH103, PTH105, PTH108, PTH110, PTH111, PTH113, PTH116, PTH118, PTH120, PTH123

import base64
import json
import os
import stat
import sys


def load(path: str, limit: int, missing_ok: bool) -> bytes:
    if missing_ok and not os.path.exists(path):
        return b""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        sys.exit(
            path + (" is a folder. List it with glob." if stat.S_ISDIR(mode) else " is not a regular file.")
        )
    with open(path, "rb") as file:
        return file.read(limit)


def save(path: str, data: str) -> bytes:
    """All or nothing, so that a full disk loses no work. A symlink stays one, and the mode is kept."""
    if path.endswith("/"):
        sys.exit(f"{path} names a folder. Give a file's path.")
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
            file.write(base64.b64decode(data))
        os.replace(partial, target)
    finally:
        if os.path.exists(partial):
            os.unlink(partial)
    return b""


if __name__ == "__main__":
    job, arguments = sys.argv[1], json.load(sys.stdin)
    arguments["path"] = os.path.expanduser(arguments["path"])
    try:
        sys.stdout.buffer.write(globals()[job](**arguments))
    except (OSError, UnicodeError) as error:
        sys.exit(f"Cannot {job} {arguments['path']}: {getattr(error, 'strerror', error)}.")
