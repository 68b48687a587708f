"""A model's Markdown as one or more Slack messages."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from bot.chat.markup import ZERO_WIDTH_SPACE, escape, unescape, without_fences
from bot.slack.text.inline import width
from bot.slack.text.markdown import Code, Prose, flatten

MAX_SECTION = 3000
# Slack takes 50 blocks and about 13,000 characters. The rest is left for five small blocks of the caller's.
MAX_BLOCKS = 45
MAX_MESSAGE = 10_000
_MAX_FALLBACK = 150
_FENCES = len("```\n\n```")


@dataclass(frozen=True)
class Part:
    """One message. `text` is only what a notification shows."""

    text: str
    blocks: list[dict[str, Any]]


def render_markdown(text: str, *, clickable: bool = True) -> list[Part]:
    """At least one part. Nothing in it can ping, and every link shows its address.

    Post each with `unfurl_links=False` and `unfurl_media=False`. `chat.update` has no such switches,
    so for an update pass `clickable=False`, which leaves addresses as plain text.
    """
    parts: list[Part] = []
    used = 0
    for section in list(_sections(flatten(text, clickable=clickable))) or ["(no text)"]:
        mrkdwn = {"type": "mrkdwn", "text": section, "verbatim": True}
        block = {"type": "section", "text": mrkdwn, "expand": True}  # no "See more"
        size = width(json.dumps(block, ensure_ascii=False)) + 2
        if not parts or used + size > MAX_MESSAGE or len(parts[-1].blocks) == MAX_BLOCKS:
            parts.append(Part(_fallback(section), []))
            used = 0
        parts[-1].blocks.append(block)
        used += size
    return parts


def _sections(pieces: Iterable[Prose | Code]) -> Iterator[str]:
    for _, run in groupby(pieces, type):
        prose = []
        for piece in run:
            if isinstance(piece, Prose):
                prose.append(piece.line)
            elif piece.text.strip():
                lines = (cut for line in without_fences(piece.text).split("\n") for cut in _escaped(line))
                yield from (f"```\n{code}\n```" for code in _pack(lines, MAX_SECTION - _FENCES))
        yield from (text.strip("\n") for text in _pack(prose, MAX_SECTION) if text.strip())


def _escaped(line: str) -> Iterator[str]:
    """The line, cut where it must be, and never inside an escape or a character."""
    room = MAX_SECTION - _FENCES
    start = used = 0
    if width(escape(line)) > room:
        for index, character in enumerate(line):
            cost = width(escape(character))
            if used + cost > room:
                yield escape(line[start:index])
                start, used = index, 0
            used += cost
    yield escape(line[start:])


def _pack(lines: Iterable[str], room: int) -> Iterator[str]:
    packed: list[str] = []
    used = 0
    for line in lines:
        if packed and used + width(line) > room:
            yield "\n".join(packed)
            packed, used = [], 0
        packed.append(line)
        used += width(line) + 1
    if packed:
        yield "\n".join(packed)


def _fallback(section: str) -> str:
    """Slack finds links and names in a message's `text` by itself, so they are broken up."""
    words = " ".join(unescape(re.sub("[`<>]", "", section)).split()) or "…"
    if len(words) > _MAX_FALLBACK:
        words = words[: _MAX_FALLBACK - 1] + "…"
    return escape(re.sub(r"(@|:(?=//)|\bwww(?=\.))", rf"\1{ZERO_WIDTH_SPACE}", words))
