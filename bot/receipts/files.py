"""Exports and public keys, however an editor, a shell or Windows has saved them."""

import codecs
import io
import re
import sys
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import webencodings
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from bot.errors import ConfigError
from bot.receipts.format import MAX_LINE_BYTES, key_text

# Every Ed25519 public key in PEM is these bytes and then the key (RFC 8410).
_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")
_WHERE = "`sayso audit key` prints the right one."
_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----")


def lines_of(path: Path) -> Iterator[str]:
    """`-` is standard input. A line that is too long comes in pieces, the first of them over the limit."""
    try:
        source = sys.stdin.fileno() if str(path) == "-" else path
        with open(source, "rb", closefd=source is path) as file:
            _, encoding = webencodings.decode(file.peek(3)[:3], "utf-8")
            text = io.TextIOWrapper(file, encoding.codec_info.name, errors="replace")
            while line := text.readline(MAX_LINE_BYTES + 1):
                yield line.replace("\0", "")  # part of neither JSON nor PEM
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_public_key(path: Path) -> str:
    """The key in a PEM file, as entries write it."""
    key, *others = read_public_keys(path)
    if others:
        raise ConfigError(f"--key: {path} is not one Ed25519 public key in PEM form, but several. {_WHERE}")
    return key


def read_public_keys(path: Path) -> list[str]:
    text = ""
    for line in lines_of(path):
        text += line
        if len(text) > 65536:
            break
    with suppress(ValueError):
        if keys := [_public_key(block) for block in _PEM.findall(text)]:
            return keys
    what = "holds a private key, which verifying never needs" if "PRIVATE KEY" in text else None
    raise ConfigError(f"--key: {path} {what or 'is not one Ed25519 public key in PEM form'}. {_WHERE}")


def _public_key(block: str) -> str:
    der = b64decode("".join(block.replace("\\n", "").split()), validate=True)
    if not der.startswith(_DER_PREFIX):
        raise ValueError("not an Ed25519 key")
    return key_text(Ed25519PublicKey.from_public_bytes(der.removeprefix(_DER_PREFIX)))


def public_pem(key: str) -> str:
    body = codecs.encode(_DER_PREFIX + b64decode(key), "base64").decode()
    return f"-----BEGIN PUBLIC KEY-----\n{body}-----END PUBLIC KEY-----\n"
