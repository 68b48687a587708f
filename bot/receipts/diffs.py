"""The diff that a card showed. It is kept beside the chain, and a receipt holds its hash."""

import hashlib
from typing import NamedTuple

from sqlalchemy.ext.asyncio import AsyncSession

from bot.receipts.receipt import Receipt
from bot.store import blobs


class ShownDiff(NamedTuple):
    """`data` is None when `problem` says why it cannot be shown."""

    data: bytes | None
    problem: str = ""


async def shown_diff(session: AsyncSession, receipt: Receipt) -> ShownDiff | None:
    """None if the card had no diff."""
    name = receipt.shown.get("diff")
    if not name or not receipt.thread:
        return None
    data = await blobs.get(session, receipt.thread, str(name))
    if data is None:
        return ShownDiff(None, "The diff is no longer stored. Its SHA-256 remains in the receipt.")
    if hashlib.sha256(data).hexdigest() != receipt.shown.get("diff_sha256"):
        return ShownDiff(
            None, "The stored diff does not have the SHA-256 in the receipt, so it is not shown."
        )
    return ShownDiff(data)
