"""Slack's messages as the plain text that people see."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from bot.chat.markup import unescape

MAX_CHARS = 20_000
_MAX_DEPTH = 12
_MAX_NODES = 5000
_CUT = "\n[cut]"
_ENTITY = re.compile(r"<([@#!]|[a-zA-Z][\w+.-]{0,20}:)([^<>|]*+)(?:\|([^<>]*+))?>")

Names = Mapping[str, str]


def plain_request(text: str, bot_user_id: str, names: Names) -> str:
    """A mention as the person typed it, without the bot's name. `names` maps Slack ids to names."""
    mention = rf"<@{re.escape(bot_user_id)}(?:\|[^<>]*+)?>"
    text = re.sub(rf"^\s*+(?:{mention}[\s:,]*+)+", "", text)
    return _plain(re.sub(rf"{mention} ?", "", text), names).strip()


def mentioned_users(message: Mapping[str, Any]) -> set[str]:
    """The ids whose names `message_text` could use."""
    return set(re.findall(r'(?:<@|"user_id": ")([UW][A-Z0-9_]+)', json.dumps(message)))


def message_text(message: Mapping[str, Any], names: Names) -> str:
    """A message's text, blocks, attachments, forwarded messages and file names, up to `MAX_CHARS`."""
    reader = _Reader(names)
    text = reader.message(message, 0)
    return text[: MAX_CHARS - len(_CUT)] + _CUT if reader.stopped or len(text) > MAX_CHARS else text


def _plain(mrkdwn: str, names: Names) -> str:
    def entity(match: re.Match[str]) -> str:
        sign, target, label = match[1], match[2], match[3] or ""
        if sign in "@#":
            return sign + (names.get(target) or label or target)
        if sign == "!":
            target = target.removeprefix("subteam^")
            return label or f"@{names.get(target, target)}"
        return _link(sign + target, label)

    return unescape(_ENTITY.sub(entity, mrkdwn))


def _link(address: str, label: str) -> str:
    if not address or not label:
        return label or address
    # Slack makes a link of anything like a host, such as setup.py; the label is what was typed.
    if address in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return address if address == f"https://{label}" else f"{label} ({address})"


def _string(node: Mapping[str, Any], key: str) -> str:
    value = node.get(key)
    return str(value)[: 4 * MAX_CHARS] if isinstance(value, str | int | float) else ""


def _lines(pieces: Iterable[str]) -> str:
    return "\n".join(piece.strip("\n") for piece in pieces if piece.strip())


def _says_all_of(text: str, other: str) -> bool:
    """Whether `text` has the words of `other`, whatever the formatting."""
    words, wanted = (" ".join(re.findall(r"[^\W_]+", each)) for each in (text, other))
    return bool(text) and f" {wanted} " in f" {words} "


class _Reader:
    """Walks a payload of any shape, within a budget. What it does not know, it searches for text."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._nodes_left = _MAX_NODES
        self.stopped = False

    def message(self, message: Mapping[str, Any], depth: int) -> str:
        attachments = (
            self._attachment(each, depth + 1) for each in self._children(message, "attachments", depth)
        )
        return _lines([self._body(message, depth), *dict.fromkeys(attachments), *self._files(message, depth)])

    def _children(self, node: Mapping[str, Any], key: str, depth: int) -> list[Mapping[str, Any]]:
        value = node.get(key)
        children = [
            each for each in (value if isinstance(value, list) else [value]) if isinstance(each, Mapping)
        ]
        allowed = children[: self._nodes_left] if depth < _MAX_DEPTH else []
        self._nodes_left -= len(allowed)
        self.stopped |= len(allowed) < len(children)
        return allowed

    def _mrkdwn(self, node: Mapping[str, Any], key: str) -> str:
        return _plain(_string(node, key), self._names)

    def _body(self, node: Mapping[str, Any], depth: int) -> str:
        """`text` beside blocks is usually a copy of them, and always is when a person typed it."""
        blocks = self._children(node, "blocks", depth)
        for forwarded in self._children(node, "message_blocks", depth):
            for message in self._children(forwarded, "message", depth):
                blocks += self._children(message, "blocks", depth)
        shown, text = _lines(self._block(block, depth + 1) for block in blocks), self._mrkdwn(node, "text")
        typed = not node.get("bot_id") and all(block.get("type") == "rich_text" for block in blocks)
        return shown if (shown and typed) or _says_all_of(shown, text) else _lines([text, shown])

    def _files(self, node: Mapping[str, Any], depth: int) -> list[str]:
        files = self._children(node, "files", depth)
        return [
            f"[file: {_string(file, 'name') or _string(file, 'title') or 'unavailable'}]" for file in files
        ]

    def _attachment(self, node: Mapping[str, Any], depth: int) -> str:
        author = _string(node, "author_name") or _string(node, "author_subname")
        if node.get("is_share") or node.get("is_msg_unfurl"):
            author = f"[forwarded from {author or 'someone'}]"
        fields = [
            ": ".join(filter(None, (self._mrkdwn(field, "title"), self._mrkdwn(field, "value"))))
            for field in self._children(node, "fields", depth)
        ]
        content = _lines(
            [
                self._mrkdwn(node, "pretext"),
                _link(_string(node, "title_link"), self._mrkdwn(node, "title")),
                self.message(node, depth),
                *fields,
                *(self._block(action, depth + 1) for action in self._children(node, "actions", depth)),
                _string(node, "image_url"),
            ]
        )
        return _lines([author, content or self._mrkdwn(node, "fallback"), self._mrkdwn(node, "footer")])

    def _block(self, node: Mapping[str, Any], depth: int) -> str:
        def inner(*keys: str) -> list[str]:
            return [self._block(each, depth + 1) for key in keys for each in self._children(node, key, depth)]

        match _string(node, "type"):
            case "mrkdwn":
                return self._mrkdwn(node, "text")
            case "plain_text":
                return unescape(_string(node, "text"))
            case "user" | "usergroup" | "channel" as kind:
                target = _string(node, f"{kind}_id")
                return ("#" if kind == "channel" else "@") + self._names.get(target, target)
            case "broadcast":
                return f"@{_string(node, 'range')}"
            case "emoji":
                return f":{_string(node, 'name')}:"
            case "date":
                return _string(node, "fallback") or _string(node, "timestamp")
            case "image":
                return f"[image: {_link(_string(node, 'image_url'), _string(node, 'alt_text'))}]"
            case "rich_text_section":
                return "".join(inner("elements"))
            case "rich_text_preformatted":
                return f"```\n{''.join(inner('elements'))}\n```"
            case "rich_text_quote":
                return "> " + "".join(inner("elements")).replace("\n", "\n> ")
            case "rich_text_list":
                ordered = node.get("style") == "ordered"
                return _lines(
                    f"{f'{n}.' if ordered else '•'} {x}" for n, x in enumerate(inner("elements"), 1)
                )
            case "context" | "actions":
                return "  ".join(filter(None, inner("elements")))
            case "table":
                rows = node["rows"] if isinstance(node.get("rows"), list) else []
                cells = (self._children({"row": row}, "row", depth) for row in rows)
                return _lines(" | ".join(self._block(cell, depth + 1) for cell in row) for row in cells)
        text = _string(node, "text") or _lines(inner("title", "label", "text", "description"))
        if isinstance(style := node.get("style"), Mapping) and style.get("code"):
            text = f"`{text}`"
        text = _link(_string(node, "url") or _string(node, "title_url"), text)
        rest = inner("fields", "elements", "accessory")
        return _lines([text, *rest]) if rest else text
