"""Slack's limits on blocks, and what in a message would ping or unfurl."""

import re
from collections.abc import Iterator
from typing import Any

from bot.demo.standins.slack.records import Json, Message, Refusal, walk

MESSAGE_CHARACTERS = 13_200
FIELDS = {
    "section": {"block_id", "text", "fields", "accessory", "expand"},
    "context": {"block_id", "elements"},
    "actions": {"block_id", "elements"},
    "header": {"block_id", "text"},
    "divider": {"block_id"},
    "markdown": {"block_id", "text"},
    "rich_text": {"block_id", "elements"},
    "image": {"block_id", "image_url", "slack_file", "alt_text", "title"},
    "input": {"block_id", "label", "element", "hint", "optional"},
    "plain_text_input": {
        "action_id",
        "multiline",
        "placeholder",
        "initial_value",
        "max_length",
        "focus_on_load",
    },
    "button": {"text", "action_id", "value", "url", "style", "confirm", "accessibility_label"},
    "mrkdwn": {"text", "verbatim"},
    "plain_text": {"text", "emoji"},
}
BLOCKS = ("section", "context", "actions", "header", "divider", "markdown", "rich_text", "image", "input")
RICH_CONTAINERS = ("rich_text_section", "rich_text_preformatted", "rich_text_quote", "rich_text_list")
RICH_LEAVES = ("text", "link", "emoji", "user", "usergroup", "channel", "broadcast", "date")

MARKED_PING = re.compile(r"<(?:@|!subteam\^|!(?=here|channel|everyone))(\w+)[^>]*>")
BARE_PING = re.compile(r"(?<![\w<])@(here|channel|everyone)\b")
URL = re.compile(r"https?://[^\s<>|]+")


def check_blocks(blocks: Any, *, in_view: bool = False, characters: int = MESSAGE_CHARACTERS) -> None:
    _items(blocks, "blocks", 100 if in_view else 50, least=0)
    for index, block in enumerate(blocks):
        _check_block(block, f"blocks/{index}")
    _unique(blocks, "block_id", "blocks")
    size = sum(len(node["text"]) for node in walk(blocks) if isinstance(node.get("text"), str))
    if size > characters and not in_view:
        raise Refusal("msg_blocks_too_long")


def check_modal(view: Any) -> None:
    _object(view, "view", ("modal",))
    check_blocks(view.get("blocks"), in_view=True)
    has_input = any(block["type"] == "input" for block in view["blocks"])
    for name in ("title", "submit", "close"):
        if name in view or name == "title" or (name == "submit" and has_input):
            _text(view.get(name), f"view/{name}", 24, plain=True)
    _string(view.get("private_metadata") or "-", "view/private_metadata", 3000)


def pings_in(message: Message, *, link_names: bool) -> Iterator[str]:
    yield from MARKED_PING.findall(message.text)
    if link_names:
        yield from BARE_PING.findall(message.text)
    for node in walk([message.blocks, message.attachments]):
        if node.get("type") in ("mrkdwn", "markdown"):
            yield from MARKED_PING.findall(node["text"])
            if not node.get("verbatim"):
                yield from BARE_PING.findall(node["text"])
        elif node.get("type") in ("user", "usergroup", "broadcast"):
            yield node.get("user_id") or node.get("usergroup_id") or node["range"]


def links_in(message: Message) -> Iterator[str]:
    yield from URL.findall(message.text)
    for node in walk(message.blocks):
        if node.get("type") in ("mrkdwn", "markdown"):
            yield from URL.findall(node["text"])
        elif node.get("type") == "link":
            yield node["url"]


def _check_block(block: Any, at: str) -> None:
    _object(block, at, BLOCKS)
    _string(block.get("block_id", "-"), f"{at}/block_id", 255)
    match block["type"]:
        case "section":
            if "text" in block or "fields" not in block:
                _text(block.get("text"), f"{at}/text", 3000)
            for text in _items(block["fields"], f"{at}/fields", 10) if "fields" in block else ():
                _text(text, f"{at}/fields", 2000)
            if "accessory" in block:
                _button(block["accessory"], f"{at}/accessory")
        case "header":
            _text(block.get("text"), f"{at}/text", 150, plain=True)
        case "markdown":
            _string(block.get("text"), f"{at}/text", 12_000)
        case "context":
            for text in _items(block.get("elements"), f"{at}/elements", 10):
                _text(text, f"{at}/elements", 3000)
        case "actions":
            for button in _items(block.get("elements"), f"{at}/elements", 25):
                _button(button, f"{at}/elements")
            _unique(block["elements"], "action_id", at)
        case "input":
            _text(block.get("label"), f"{at}/label", 2000, plain=True)
            _object(block.get("element"), f"{at}/element", ("plain_text_input",))
        case "rich_text":
            _rich(block, at, RICH_CONTAINERS)


def _rich(parent: Json, at: str, kinds: tuple[str, ...]) -> None:
    for element in _items(parent.get("elements"), at := f"{at}/elements", 1000):
        _object(element, at, kinds)
        if element["type"] == "rich_text_list":
            _rich(element, at, ("rich_text_section",))
        elif element["type"] in RICH_CONTAINERS:
            _rich(element, at, RICH_LEAVES)
        elif element["type"] == "text":
            _string(element.get("text"), f"{at}/text", MESSAGE_CHARACTERS)


def _button(button: Any, at: str) -> None:
    _object(button, at, ("button",))
    _text(button.get("text"), f"{at}/text", 75, plain=True)
    for name, limit in (("action_id", 255), ("value", 2000), ("url", 3000)):
        _string(button.get(name, "-"), f"{at}/{name}", limit)
    _require(
        button.get("style", "primary") in ("primary", "danger"), "must be a valid enum value", f"{at}/style"
    )


def _text(text: Any, at: str, limit: int, *, plain: bool = False) -> None:
    _object(text, at, ("plain_text",) if plain else ("plain_text", "mrkdwn"))
    _string(text.get("text"), f"{at}/text", limit)


def _object(value: Any, at: str, kinds: tuple[str, ...]) -> None:
    _require(isinstance(value, dict) and value.get("type") in kinds, f"must be one of {', '.join(kinds)}", at)
    extra = set(value) - FIELDS.get(value["type"], set(value)) - {"type"}
    _require(not extra, f"invalid additional property: {', '.join(extra)}", at)


def _string(value: Any, at: str, limit: int) -> None:
    _require(isinstance(value, str) and 0 < len(value) <= limit, f"must be 1 to {limit} characters", at)


def _items(value: Any, at: str, limit: int, least: int = 1) -> list[Any]:
    _require(
        isinstance(value, list) and least <= len(value) <= limit, f"must have {least} to {limit} items", at
    )
    return list(value)


def _unique(items: list[Json], name: str, at: str) -> None:
    values = [item[name] for item in items if name in item]
    _require(len(values) == len(set(values)), f"`{name}` already exists", at)


def _require(condition: bool, problem: str, at: str) -> None:
    if not condition:
        raise Refusal("invalid_blocks", f"{problem} [json-pointer:/{at}]")
