"""What signer and verifier agree on: an entry's hash, and how a public key is written."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Json = dict[str, Any]

VERSION = 1
NO_HASH = "0" * 64
LARGEST_INTEGER = 2**53 - 1
MAX_LINE_BYTES = 16 * 2**20


def entry_hash(body: Mapping[str, Any]) -> str:
    """`body` is the entry without `hash` and `sig`."""
    return hashlib.sha256(rfc8785.dumps(body)).hexdigest()


def key_text(key: Ed25519PublicKey) -> str:
    return base64.b64encode(key.public_bytes_raw()).decode()


def key_from_text(text: str) -> Ed25519PublicKey:
    """Raises ValueError for anything that `key_text` could not have written."""
    return Ed25519PublicKey.from_public_bytes(strict_base64(text))


def fingerprint(text: str) -> str:
    """A short name for a key, for messages and file names."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def strict_base64(text: str) -> bytes:
    """Base64 has spare bits, so several texts decode alike. Only the usual one is accepted."""
    data = base64.b64decode(text)
    if base64.b64encode(data).decode() != text:
        raise ValueError("not canonical base64")
    return data
