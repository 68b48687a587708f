"""Text too long for a card, such as a diff or a log, which a button opens page by page."""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

PIECE = 2900  # characters in one block
PAGE = 24_000
PAGE_PIECES = 40  # each takes two of a modal's 100 blocks

Section = tuple[str, str]  # label, text


@dataclass(frozen=True)
class Document:
    button: str
    label: str  # of its button and its modal, so at most 24 characters
    sections: tuple[Section, ...]


def blob_name(card_id: str, button: str) -> str:
    return f"document/{card_id}/{button}"


def pack(document: Document, plain: Callable[[str], str]) -> bytes:
    sections = [(plain(label), plain(text)) for label, text in document.sections]
    return zlib.compress(json.dumps(sections).encode(), 1)


def pages(packed: bytes) -> list[list[Section]]:
    """Every character is on exactly one page. A piece has no label if it continues the one above it."""
    result: list[list[Section]] = [[]]
    size = 0
    for label, text in json.loads(zlib.decompress(packed)):
        for number, piece in enumerate(_pieces(text)):
            if size + len(piece) > PAGE or len(result[-1]) == PAGE_PIECES:
                result.append([])
                size = 0
            result[-1].append((label if not number else "" if result[-1] else f"{label} (continued)", piece))
            size += len(piece)
    return result


def _pieces(text: str) -> Sequence[str]:
    pieces, start = [], 0
    while len(text) - start > PIECE:
        end = text.rfind("\n", start, start + PIECE) + 1 or start + PIECE
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]
