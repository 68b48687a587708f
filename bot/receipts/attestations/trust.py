"""Opens a check run's envelope, and decides whether a trusted key stands behind it."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error
from securesystemslib.signer import SSlibKey  # type: ignore[attr-defined]

from bot.receipts.attestations.statement import PAYLOAD_TYPE, Statement, payload_digest
from bot.receipts.format import entry_hash, key_from_text, strict_base64

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Altered(Exception):
    """The text holds no statement that is as its signer wrote it."""


@dataclass(frozen=True)
class Signed:
    """A statement that the key it names has signed. Whether that key is trusted is still open."""

    statement: Statement
    digest: str

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            envelope = Envelope.from_dict(json.loads(text[text.index("{") : text.rindex("}") + 1]))
            statement = Statement.model_validate_json(envelope.payload)
            envelope.verify([SSlibKey.from_crypto(key_from_text(statement.predicate.key))], threshold=1)
        except (*_MALFORMED, Error):
            raise Altered from None
        if envelope.payload_type != PAYLOAD_TYPE:
            raise Altered
        return cls(statement, payload_digest(envelope.payload))


def trusted_among(found: Sequence[Signed], keys: Collection[str]) -> list[Signed]:
    """Those signed by one of `keys` or by a successor of one, and those that such a statement endorses."""
    direct = [each for each in found if each.statement.predicate.key in _successors(keys, each.statement)]
    endorsed = {digest for each in direct for digest in each.statement.predicate.endorses}
    return [each for each in found if each in direct or each.digest in endorsed]


def _successors(keys: Collection[str], statement: Statement) -> set[str]:
    """A handover is an entry of the receipt chain in which a key names the next."""
    trusted = set(keys)
    for line in statement.predicate.handovers:
        with suppress(*_MALFORMED, InvalidSignature):
            entry = json.loads(line)
            signature, _ = strict_base64(entry.pop("sig")), entry.pop("hash")
            if entry["type"] == "key" and entry["key"] in trusted:
                key_from_text(entry["key"]).verify(signature, entry_hash(entry).encode())
                trusted.add(entry["next_key"])
    return trusted
