"""Signed, chained receipts. Names load on first use, so verifying a file imports no database or signer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bot.receipts.draft import Draft
    from bot.receipts.ledger import Appended, Ledger
    from bot.receipts.query import Filter, receipts_of
    from bot.receipts.receipt import Receipt, summarise
    from bot.receipts.verifier import BrokenChain, Verifier

__all__ = [
    "Appended",
    "BrokenChain",
    "Draft",
    "Filter",
    "Ledger",
    "Receipt",
    "Verifier",
    "receipts_of",
    "summarise",
]

_MODULES = {
    "Appended": "ledger",
    "BrokenChain": "verifier",
    "Draft": "draft",
    "Filter": "query",
    "Ledger": "ledger",
    "Receipt": "receipt",
    "Verifier": "verifier",
    "receipts_of": "query",
    "summarise": "receipt",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
