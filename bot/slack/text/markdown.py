"""A Markdown document as a flat run of prose and code."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.token import Token

from bot.chat.markup import readable
from bot.slack.text.inline import mrkdwn_lines, plain_text

MAX_PARSED = 100_000
_MAX_NESTING = 20
_MAX_PADDING = 40  # or one long cell would be paid for in every row


@dataclass(frozen=True)
class Prose:
    """One line of escaped mrkdwn."""

    line: str


@dataclass(frozen=True)
class Code:
    """Text to show as it is. Not yet escaped."""

    text: str


def flatten(markdown: str, *, clickable: bool) -> Iterator[Prose | Code]:
    """A document too long or too deeply nested to parse is shown as written."""
    markdown = re.sub(r"\r\n?", "\n", markdown)
    # Without `reference`, a definition that nothing uses stays in the text.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    parser.enable(["table", "strikethrough"]).disable("reference")
    tokens = parser.parse(markdown) if len(markdown) <= MAX_PARSED else None
    if tokens is None or any(token.level >= _MAX_NESTING - 1 for token in tokens):
        yield Code(readable(markdown))
    else:
        yield from _blocks(iter(tokens), markdown.split("\n"), clickable)


def _blocks(tokens: Iterator[Token], source: Sequence[str], clickable: bool) -> Iterator[Prose | Code]:
    quotes = lists = 0
    bullet = marks = ""

    def line(text: str) -> Prose:
        nonlocal bullet
        indent = "    " * (lists - 1) + bullet if bullet else "    " * lists
        bullet = ""
        return Prose(("&gt; " if quotes else "") + indent + text)

    for token in tokens:
        if bullet and token.type not in ("paragraph_open", "heading_open", "inline"):
            yield line("")  # an item that does not start with words
        if token.nesting >= 0 and token.level == 0:
            yield Prose("")
        match token.type:
            case "inline":
                yield from map(line, mrkdwn_lines(token.children or (), marks=marks, clickable=clickable))
            case "heading_open" | "heading_close":
                marks = "*" if token.nesting == 1 else ""
            case "blockquote_open" | "blockquote_close":
                quotes += token.nesting
            case "bullet_list_open" | "bullet_list_close" | "ordered_list_open" | "ordered_list_close":
                lists += token.nesting
            case "list_item_open":
                bullet = f"{token.info}. " if token.info else "• "
            case "hr":
                yield line("─" * 12)
            case "fence" | "code_block":
                # A language's name means nothing to Slack; anything more is the model's own text.
                info = "" if re.fullmatch(r"\s*[\w+#-]{0,20}\s*", token.info) else f"{token.info.strip()}\n"
                yield Code(readable(info + token.content.removesuffix("\n")))
            case "table_open":
                start, end = token.map or (0, 0)
                inside = list(takewhile(lambda each: each.type != "table_close", tokens))
                yield Code(_table(inside, source[start:end]))


def _table(tokens: Sequence[Token], source: Sequence[str]) -> str:
    rows: list[list[str]] = []
    for token in tokens:
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(plain_text(token.children or ()))
    cells = [len(escapedSplit(line.lstrip(" \t>").strip().strip("|"))) for line in source]
    if max(cells) > len(rows[0]) or 4 * sum(cells) < len(rows) * len(rows[0]):
        return readable("\n".join(source))  # the parser dropped extra cells, or made up most of them
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*rows, strict=True)]
    lines = [" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines.insert(1, "-+-".join("-" * each for each in widths))
    return "\n".join(lines)
