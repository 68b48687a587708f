"""A verifier that follows docs/receipts.md step by step and uses nothing of Sayso's."""

import base64
import hashlib
import json

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key


def require(condition):
    if not condition:
        raise ValueError


def unique(pairs):
    require(len(dict(pairs)) == len(pairs))
    return dict(pairs)


def refuse(_number):
    raise ValueError


def decode(text):
    data = base64.b64decode(text)
    require(base64.b64encode(data).decode() == text)
    return data


def verifies(export: str, pem: str, head: str | None = None) -> bool:
    hashes, expected_key, last_key = ["0" * 64], None, None
    try:
        for line in filter(str.strip, export.removeprefix("\ufeff").split("\n")):
            entry = json.loads(line, object_pairs_hook=unique, parse_float=refuse, parse_constant=refuse)
            claimed, signature = entry.pop("hash"), entry.pop("sig")
            require(hashlib.sha256(rfc8785.dumps(entry)).hexdigest() == claimed)
            require((entry["v"], entry["seq"], entry["prev"]) == (1, len(hashes), hashes[-1]))
            require(expected_key in (None, entry["key"]))
            last_key = decode(entry["key"])
            Ed25519PublicKey.from_public_bytes(last_key).verify(decode(signature), claimed.encode("ascii"))
            expected_key = entry.get("next_key", entry["key"]) if entry["type"] == "key" else entry["key"]
            hashes.append(claimed)
    except (ValueError, KeyError, TypeError, AttributeError, InvalidSignature):
        return False
    return last_key == load_pem_public_key(pem.encode()).public_bytes_raw() and head in (None, *hashes[1:])
