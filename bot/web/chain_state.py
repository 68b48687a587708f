"""The state of verification, kept up to date off the event loop at a bounded cost."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from bot.errors import SaysoError
from bot.receipts import BrokenChain, Ledger, Verifier
from bot.receipts.stored import BATCH, StoredChain, verify_rows
from bot.store import Database

PAGE_WAITS_SECONDS = 0.3
REST_FACTOR = 50  # the whole chain is read again once it has rested this many times what that last took


@dataclass(frozen=True)
class ChainState:
    """`as_of` is when the oldest of the `entries` was read."""

    verdict: Literal["checking", "verified", "broken", "unreadable"] = "checking"
    entries: int = 0
    head: str = ""
    open_intents: int = 0
    as_of: datetime | None = None
    problem: str = ""


class ChainWatch:
    """Works only when a page asks: new entries each time, and all of them now and then."""

    def __init__(self, database: Database, ledger: Ledger) -> None:
        url = database.url
        postgres = url.set(drivername="postgresql").render_as_string(hide_password=False)
        self._chain = StoredChain(Path(str(url.database)) if database.is_sqlite else postgres)
        self._ledger = ledger
        self._state = ChainState()
        self._verifier = Verifier()
        self._read_from = datetime.now(UTC)
        self._read_all_at = 0.0
        self._furthest = 0, ""  # the last entry that was ever verified, and its hash
        self._task: asyncio.Task[None] | None = None

    async def state(self) -> ChainState:
        """Returns soon. While a long check runs, it gives the last verdict, or else the progress."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._refresh())
            await asyncio.wait([self._task], timeout=PAGE_WAITS_SECONDS)
        if self._state.verdict == "checking":
            return replace(self._state, entries=self._verifier.entries)
        return self._state

    async def _refresh(self) -> None:
        if problem := await self._lost_end():
            self._state, self._read_all_at = ChainState("broken", problem=problem), 0.0
            return
        began = time.monotonic()
        whole = began >= self._read_all_at
        if whole:
            self._verifier, self._read_from = Verifier(), datetime.now(UTC)
        elif self._state.verdict == "broken":
            return
        verifier = self._verifier
        try:
            while await asyncio.to_thread(self._verify_batch):
                pass
            verifier.finish(await self._ledger.current_signer())
        except BrokenChain as error:
            self._state = ChainState("broken", problem=str(error))
        except SaysoError:
            self._state = ChainState("unreadable")
            return
        else:
            self._furthest = max(self._furthest, (verifier.entries, verifier.head))
            intents = len(verifier.open_intents) + verifier.untracked_intents
            self._state = ChainState("verified", verifier.entries, verifier.head, intents, self._read_from)
        if whole:
            self._read_all_at = time.monotonic() + REST_FACTOR * (time.monotonic() - began)

    async def _lost_end(self) -> str:
        """A chain with its end cut off is still a valid chain, so only memory can tell."""
        seq, head = self._furthest
        with suppress(SaysoError):  # reading the rest reports that
            if seq and (now := await asyncio.to_thread(self._chain.hash_at, seq)) != head:
                return (
                    f"Entry {seq:,}, with the hash {head[:16]}, was verified here earlier and "
                    f"{'has been replaced' if now else 'is gone'}. The chain's end was cut off."
                )
        return ""

    def _verify_batch(self) -> bool:
        rows = self._chain.batch(self._verifier.entries or None)
        verify_rows(self._verifier, rows)
        return len(rows) == BATCH
