"""The `.env` format."""

import io
import re
from pathlib import Path

from dotenv.parser import parse_stream

from bot.config.files import UNDECODABLE, not_utf8, read_text
from bot.config.values import clean
from bot.errors import ConfigError

# A key pasted over several lines with no quotes around it.
_BARE_PEM = re.compile(r"=[ \t]*(-----BEGIN [A-Z ]+-----[ \t]*\n[A-Za-z0-9+/=\s]+-----END [A-Z ]+-----)")


def read_env_file(path: Path) -> dict[str, str]:
    """The file's variables; none if it is absent. `${...}` is left alone, since a secret may hold it."""
    try:
        text = read_text(path)
    except FileNotFoundError:
        return {}
    variables = {}
    for binding in parse_stream(io.StringIO(_BARE_PEM.sub(r'="\1"', text))):
        if binding.key is None and not binding.error:
            continue
        name = clean(binding.key or "")
        source = binding.original.string  # never shown: it may hold a secret
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        if UNDECODABLE in f"{name}{binding.value}":
            raise not_utf8(path, line)
        if binding.value is None or not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
            raise ConfigError(
                f"{path}, line {line}: this is not NAME=value. "
                "Look for a missing = or an unclosed quote; a comment starts with #."
            )
        variables[name] = clean(binding.value)
    return variables


def with_variables(text: str, variables: dict[str, str]) -> str:
    """The text of a `.env` file with these variables set, and every other line as it was."""
    lines, missing = [], dict(variables)
    for binding in parse_stream(io.StringIO(_BARE_PEM.sub(r'="\1"', text))):
        name, source = (binding.key or "").upper(), binding.original.string
        if name in variables:
            source = source[: len(source) - len(source.lstrip())] + _assignment(name, variables[name])
            missing.pop(name, None)
        lines.append(source)
    if lines and not lines[-1].endswith("\n"):
        lines.append("\n")
    return "".join(lines + [_assignment(name, value) for name, value in missing.items()])


def _assignment(name: str, value: str) -> str:
    if re.fullmatch(r"[\w./:@+=,-]*", value):
        return f"{name}={value}\n"
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{name}="{escaped}"\n'
