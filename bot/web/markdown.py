"""A model's Markdown as HTML that loads nothing and runs nothing, and a snapshot as Markdown."""

import re
from collections.abc import Mapping
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://"))


def to_html(text: str) -> Markup:
    parser = _Parser("commonmark", {"html": False, "breaks": True})
    tokens = parser.enable(["table", "strikethrough"]).disable("image").parse(text)
    for token in tokens:
        if alignment := token.attrs.pop("style", None):  # the content security policy allows no such styles
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
        if token.type in ("heading_open", "heading_close"):  # below the page's own headings
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs["rel"] = "nofollow noreferrer"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def to_markdown(snapshot: Mapping[str, Any]) -> str:
    parts = [f"# {_literal(snapshot['title'])}"]
    for turn in snapshot["turns"]:
        parts += [f"## {_literal(turn['speaker'])}", *map(_fenced, turn["requests"]), "## Sayso"]
        if turn["tools"]:
            parts.append(
                "Tools: " + ", ".join(f"{_literal(t['name'])} ({t['calls']})" for t in turn["tools"])
            )
        parts.append(_contained(turn["answer"]) or "No answer.")
    return "\n\n".join(parts) + "\n"


def _contained(answer: str) -> str:
    """The answer as written, or as a code block if it could make another renderer load or run something."""
    tokens = _Permissive("commonmark", {"html": True}).parse(f"{answer}\n\nend")
    inline = [child for token in tokens for child in token.children or ()]
    active = any(token.type in ("html_block", "html_inline", "image") for token in tokens + inline)
    links = [str(token.attrs["href"]) for token in inline if token.type == "link_open"]
    unsafe_link = any(re.match(r"(?!https?:)[\w+.-]+:", link, re.I) for link in links)
    left_open = tokens[-1].type != "paragraph_close"
    return _fenced(answer) if active or unsafe_link or left_open else answer


class _Permissive(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&#~]|\b_|_\b", r"\\\g<0>", text)
