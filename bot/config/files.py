"""Reads a settings file however it was saved."""

import codecs
from pathlib import Path

from bot.errors import ConfigError

MAX_BYTES = 1024 * 1024


def read_text(path: Path) -> str:
    """The file's text with plain newlines. Raises FileNotFoundError if absent, else ConfigError."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be read: {error.strerror}. It must be a file that this user may read."
        ) from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is over 1 MB, which no settings file is. Check the path.")
    text = _decode(data)
    if "\0" in text:
        raise ConfigError(f"{path} is not a text file. Save it as UTF-8.")
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # what PowerShell's `>` writes
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
