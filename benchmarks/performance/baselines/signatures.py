"""SHA-256 of each line of an export, and a check of each Ed25519 signature. Arguments: export, key."""

import base64
import hashlib
import sys
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_public_key

key = load_pem_public_key(Path(sys.argv[2]).read_bytes())
with Path(sys.argv[1]).open("rb") as lines:
    for line in lines:
        hashlib.sha256(line).digest()
        digest, signature = line.rpartition(b'"hash":"')[2][:64], line.rpartition(b'"sig":"')[2][:88]
        key.verify(base64.b64decode(signature), digest)
