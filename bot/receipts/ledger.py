"""Appends signed entries to the one chain."""

import asyncio
import base64
import hmac
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import select, text
from sqlalchemy.ext.asyncio import AsyncSession

from bot.errors import ConfigError
from bot.receipts.columns import COLUMNS, columns_of
from bot.receipts.draft import Draft, Redactor
from bot.receipts.format import NO_HASH, VERSION, Json, entry_hash
from bot.receipts.keys import Keys, make_key, signer_of
from bot.store import Database, blobs
from bot.store.tables import Entry

if TYPE_CHECKING:
    from bot.config import Settings

_LOCK = text(f"SELECT pg_advisory_xact_lock({0x5A151})")
_HEAD = text("SELECT seq, hash, signer FROM entries ORDER BY seq DESC LIMIT 1")
_INSERT = text(f"INSERT INTO entries ({', '.join(COLUMNS)}, line) VALUES (:{', :'.join(COLUMNS)}, :line)")


class Appended(NamedTuple):
    seq: int
    hash: str


class Ledger:
    def __init__(self, database: Database, keys: Keys, key: Ed25519PrivateKey, redactor: Redactor) -> None:
        self._database = database
        self._keys = keys
        self._redactor = redactor
        self._use(key)

    @classmethod
    async def open(cls, database: Database, settings: "Settings") -> Self:
        """Call it after migrating. Raises ConfigError if this process cannot continue the chain."""
        keys = Keys(settings)
        async with database.read() as session:
            head = (await session.execute(_HEAD)).first()
        if head:
            key = await asyncio.to_thread(keys.for_chain, head.signer)
        else:
            key = await asyncio.to_thread(keys.for_new_chain)
            if not database.is_sqlite and not keys.configured:
                await _agree_on_first_key(database, signer_of(key))
        return cls(database, keys, key, Redactor(settings.secrets()))

    async def append(self, session: AsyncSession, draft: Draft) -> Appended:
        """Adds an entry in the caller's transaction, which holds the chain until it ends.

        On Postgres, lock any rows first and append after, or two workers can deadlock.
        """
        fields = self._redactor.fields(draft)
        return await self._write(session, await self._hold_head(session), fields)

    async def rotate(self, new_key_file: Path | None = None) -> None:
        """Hands the chain to a new key. The key is on disk before the handover is, so a crash loses nothing.

        With SAYSO_SIGNING_KEY it is the one in `new_key_file`, made if absent; otherwise it is kept at home.
        """
        if self._keys.configured and new_key_file is None:
            raise ConfigError(
                "The key comes from SAYSO_SIGNING_KEY, which Sayso cannot change. Name a file for the new "
                "key with --new-key FILE; it is made if it does not exist."
            )
        new = (
            await asyncio.to_thread(make_key, new_key_file) if new_key_file else Ed25519PrivateKey.generate()
        )
        async with self._database.transaction() as session:
            head = await self._hold_head(session)
            retired = await session.scalars(select(Entry.signer).filter_by(status="retired"))
            if signer_of(new) in {self.signer, *retired}:
                raise ConfigError(f"The key in {new_key_file} has been used already. Name a new file.")
            if not self._keys.configured:
                await asyncio.to_thread(self._keys.stage, new)
            handover = {"type": "key", "status": "retired", "next_key": signer_of(new)}
            head = await self._write(session, head, handover)
            await self._write(session, head, {"type": "key", "status": "adopted"}, new)
        if not self._keys.configured:
            await asyncio.to_thread(self._keys.for_chain, signer_of(new))
        self._use(new)

    async def current_signer(self) -> str:
        """The public key, after taking up another process's rotation. Raises ConfigError if it cannot."""
        async with self._database.read() as session:
            await self._head(session)
        return self.signer

    async def current_key(self) -> Ed25519PrivateKey:
        """For attestations, whose signed bytes can never pass for an entry's."""
        await self.current_signer()
        return self._key

    async def head_hash(self, session: AsyncSession) -> str:
        return (await self._head(session)).hash

    def seal(self, message: bytes) -> bytes:
        """A tag that only the holders of the current key can compute. It is no signature of an entry."""
        return hmac.digest(self._sealing_key, message, "sha256")

    def _use(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self._sealing_key = hmac.digest(key.private_bytes_raw(), b"sayso links", "sha256")
        self.signer = signer_of(key)

    async def _hold_head(self, session: AsyncSession) -> Appended:
        if not self._database.is_sqlite:  # SQLite's transactions already take turns
            await session.execute(_LOCK)
        return await self._head(session)

    async def _head(self, session: AsyncSession) -> Appended:
        head = (await session.execute(_HEAD)).first()
        if head is None:
            return Appended(0, NO_HASH)
        if head.signer != self.signer:
            self._use(await asyncio.to_thread(self._keys.for_chain, head.signer))
        return Appended(head.seq, head.hash)

    async def _write(
        self, session: AsyncSession, head: Appended, fields: Json, key: Ed25519PrivateKey | None = None
    ) -> Appended:
        row = signed_row(key or self._key, head, fields, datetime.now(UTC))
        await session.execute(_INSERT, row)
        return Appended(row["seq"], row["hash"])


def signed_row(key: Ed25519PrivateKey, head: Appended, fields: Mapping[str, Any], at: datetime) -> Json:
    """The row of the entry that follows `head`."""
    stamp = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    entry = {
        "v": VERSION,
        "seq": head.seq + 1,
        "at": stamp,
        **fields,
        "key": signer_of(key),
        "prev": head.hash,
    }
    entry["hash"] = entry_hash(entry)
    entry["sig"] = base64.b64encode(key.sign(entry["hash"].encode())).decode()
    line = json.dumps(entry, separators=(",", ":"))  # ASCII, so that no editor or terminal alters it
    return dict(zip(COLUMNS, columns_of(entry), strict=True), line=line)


async def _agree_on_first_key(database: Database, signer: str) -> None:
    """Stops a worker that made a key of its own now, and not later at its first receipt."""
    async with database.transaction() as session:
        await session.execute(_LOCK)
        first = await blobs.get(session, "", "first-signer")
        if first is None:
            await blobs.put(session, "", "first-signer", signer.encode())
        elif first.decode() != signer:
            raise ConfigError(
                "Another worker on this database has a different signing key. Set SAYSO_SIGNING_KEY to the "
                "same key on every worker; `openssl genpkey -algorithm ed25519` makes one."
            )
