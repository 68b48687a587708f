"""Private keys, given as PEM text (even with its line breaks lost), as base64 of that text, or as a path."""

import base64
import binascii
import re
import textwrap
from pathlib import Path

from bot.config.files import read_text
from bot.config.values import parse_path
from bot.errors import ConfigError

_PEM = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([A-Za-z0-9+/=\s]+)-----END \1-----")
_ENCODED_DASHES = "LS0tLS1"


def key_file(value: str) -> Path | None:
    """The path that the value names; None if it is meant as the key itself."""
    if not value or "-----" in value or value.startswith((_ENCODED_DASHES, "MII", "MC4C")):
        return None
    try:
        return parse_path(value)
    except ValueError:
        return Path(value)


def read_pem(value: str) -> str:
    """Well-formed PEM text. A ValueError never repeats the value, which may be a damaged key."""
    if not value:
        return ""
    if path := key_file(value):
        try:
            value = read_text(path)
        except (FileNotFoundError, ConfigError):
            shown = f"{path}" if path.suffix in (".pem", ".key") else "the path that it gives"
            raise ValueError(
                f"is not PEM text, and there is no readable file at {shown}. Give the key's path or its text"
            ) from None
    elif value.startswith(_ENCODED_DASHES):
        try:
            value = base64.b64decode(value).decode(errors="replace")
        except binascii.Error:
            value = ""
    match = _PEM.search(re.sub(r"\\+[rn]", "\n", value))
    if not match:
        raise ValueError(
            "is not a whole, unencrypted PEM key. Give everything from -----BEGIN to the END line, "
            "or the path of the .pem file"
        )
    body = "\n".join(textwrap.wrap("".join(match[2].split()), 64))
    return f"-----BEGIN {match[1]}-----\n{body}\n-----END {match[1]}-----\n"


def check_app_key(pem: str) -> None:
    """Raises ValueError unless this is the kind of key that GitHub gives an App."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("is not an RSA private key. Generate one on the GitHub App's settings page")
