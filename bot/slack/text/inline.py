"""One paragraph's Markdown as lines of Slack's mrkdwn, none of them too long for a section."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from markdown_it.token import Token

from bot.chat.markup import ZERO_WIDTH_SPACE, escape, readable, without_fences

MAX_LINE = 2800  # a section holds 3,000; the rest is for indentation
_MAX_LINK = 2000
_PIECE = 400  # characters that fit in a line however they are escaped
_MARKUP = 16  # the most that marks can add to one span
_MARKS = {"strong": "*", "em": "_", "s": "~"}
_URL = re.compile(r"https?://[^\s<>|`\"]+")
# ASCII only and no "user@", so that the host a reader sees is the host a click reaches.
_HONEST_URL = re.compile(r"https?://[A-Za-z0-9.:\[\]-]+(?:[/?#][!#-;=?-_a-z~]*)?")


@dataclass(frozen=True)
class _Span:
    text: str
    marks: str = ""
    kind: Literal["text", "code", "link", "break"] = "text"


def width(text: str) -> int:
    """Length in UTF-16 units, the larger of the two ways that Slack might count."""
    return len(text.encode("utf-16-le")) // 2


def mrkdwn_lines(tokens: Sequence[Token], *, marks: str = "", clickable: bool = True) -> Iterator[str]:
    line: list[_Span] = []
    used = 0
    for whole in _spans(tokens, marks):
        for span in _pieces(whole, clickable):
            cost = width(escape(without_fences(span.text))) + _MARKUP
            if span.kind == "break" or used + cost > MAX_LINE:
                yield without_fences(_render(line))
                line, used = [], 0
            if span.kind != "break":
                line.append(span)
                used += cost
    yield without_fences(_render(line))


def plain_text(tokens: Sequence[Token]) -> str:
    """The words and addresses with no formatting, unescaped."""
    return "".join(span.text for span in _spans(tokens, ""))


def _spans(tokens: Sequence[Token], base: str) -> Iterator[_Span]:
    depth = {mark: int(mark in base) for mark in _MARKS.values()}
    link, label = None, list[str]()
    index = 0
    while index < len(tokens):
        token, marks = tokens[index], "".join(mark for mark, count in depth.items() if count)
        index += 1
        if token.markup == "__" and token.nesting == 1 and _is_dunder(tokens[index : index + 2]):
            label.append(f"__{tokens[index].content}__")
            yield _Span(label[-1], marks, "code")
            index += 2
        elif token.tag in _MARKS:
            depth[_MARKS[token.tag]] += token.nesting
        elif token.type == "link_open":
            link, label = token, []
        elif token.type == "link_close" and link:
            yield from _target(link, "href", "".join(label), marks)
        elif token.type == "image":
            description = plain_text(token.children or ()).replace("\n", " ")
            yield _Span(description, marks)
            yield from _target(token, "src", description, marks)
        elif token.type in ("softbreak", "hardbreak"):
            yield _Span("\n", kind="break")
        elif token.content:
            label.append(token.content)
            is_code = token.type == "code_inline" and "`" not in token.content
            yield _Span(readable(token.content).replace("\n", " "), marks, "code" if is_code else "text")


def _is_dunder(following: Sequence[Token]) -> bool:
    """In a coding thread, `__init__` is a name far more often than it is bold."""
    kinds = [token.type for token in following]
    return kinds == ["text", "strong_close"] and re.fullmatch("[a-z_]+", following[0].content) is not None


def _target(token: Token, attribute: str, label: str, marks: str) -> Iterator[_Span]:
    """A link's address is always shown beside its words, never hidden behind them."""
    address, title = str(token.attrGet(attribute) or ""), token.attrGet("title")
    if address and token.markup != "autolink" and address != label:
        yield _Span(" (" if label else "(", marks)
        yield _Span(address, marks, "link")
        yield _Span(")", marks)
    if title:
        yield _Span(readable(f' "{title}"').replace("\n", " "), marks)


def _pieces(span: _Span, clickable: bool) -> Iterator[_Span]:
    """Makes links of the addresses in text, and cuts what could not fit in a line."""
    if span.kind == "break":
        yield span
        return
    done = 0
    for match in _URL.finditer(span.text) if clickable and span.kind != "code" else ():
        address = match[0] if span.kind == "link" else _without_punctuation(match[0])
        if len(escape(address)) <= _MAX_LINK and _HONEST_URL.fullmatch(address):
            yield from _cut(span.text[done : match.start()], span)
            yield _Span(address, span.marks, "link")
            done = match.start() + len(address)
    yield from _cut(span.text[done:], span)


def _without_punctuation(address: str) -> str:
    address = address.rstrip(".,:;!?'*")
    return address if "(" in address else address.rstrip(".,:;!?'*)]")


def _cut(text: str, like: _Span) -> Iterator[_Span]:
    start = 0
    while start < len(text):
        end = start + _PIECE
        if end < len(text):
            end = text.rfind(" ", start, end) + 1 or end
        yield _Span(text[start:end], like.marks, "code" if like.kind == "code" else "text")
        start = end


def _render(spans: Sequence[_Span], marks: str = "*_~") -> str:
    if not marks:
        return "".join(_unmarked(kind, list(run)) for kind, run in groupby(spans, lambda span: span.kind))
    mark, rendered = marks[0], list[str]()
    for marked, run in groupby(spans, lambda span: mark in span.marks):
        text = _render(list(run), marks[1:])
        if marked and (core := text.strip()):
            text = text.replace(core, f"{mark}{core}{mark}", 1)
        # Slack sees a mark only at the edge of a word.
        if rendered and text and (rendered[-1][-1:] if marked else text[0]).isalnum():
            rendered.append(ZERO_WIDTH_SPACE)
        rendered.append(text)
    return "".join(rendered)


def _unmarked(kind: str, spans: Sequence[_Span]) -> str:
    if kind == "link":
        return "".join(f"<{escape(span.text)}>" for span in spans)
    text = escape("".join(span.text for span in spans))
    return f"`{text}`" if kind == "code" else text
