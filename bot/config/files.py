"""Reads a settings file: UTF-8, or what its byte order mark says."""

from pathlib import Path

import webencodings

from bot.errors import ConfigError

MAX_BYTES = 1024 * 1024
UNDECODABLE = "\ufffd"  # stands for each invalid byte: harmless in a comment, an error in a setting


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
    text: str = webencodings.decode(data, "utf-8")[0]
    if "\0" in text:
        raise ConfigError(f"{path} is not a text file. Save it as UTF-8.")
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def not_utf8(path: Path, line: int) -> ConfigError:
    return ConfigError(f"{path}, line {line}: a character is not UTF-8. Save the file as UTF-8.")
