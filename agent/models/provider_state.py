"""Collects what a provider attaches to a streamed reply, without knowing what it means."""

from typing import Any

from agent.messages import storable

Json = dict[str, Any]
# What every provider's reply has, and what is only for showing.
ORDINARY = ("role", "content", "refusal", "tool_calls", "function_call", "annotations", "audio", "images")
ORDINARY_IN_A_CALL = ("index", "id", "type", "function")
SIGNED = ("thinking_blocks", "reasoning_items", "reasoning_details")
STREAMED_TEXT = ("reasoning_content", "reasoning")


def merge(kept: Json, delta: Json, ordinary: tuple[str, ...] = ORDINARY) -> None:
    """Adds the unusual fields of `delta` to `kept`."""
    for name, value in delta.items():
        if name in ordinary or value in (None, "", [], {}):
            continue
        if isinstance(value, dict):
            merge(kept.setdefault(name, {}), value, ordinary=())
        elif isinstance(value, list):
            for item in value:
                _append(kept.setdefault(name, []), item)
        else:
            kept[name] = kept.get(name, "") + value if name in STREAMED_TEXT else value


def storable_data(value: Any) -> Any:
    """JSON data that any database can hold."""
    if isinstance(value, dict):
        return {storable(name): storable_data(item) for name, item in value.items()}
    if isinstance(value, list):
        return [storable_data(item) for item in value]
    return storable(value) if isinstance(value, str) else value


def _append(items: list[Any], item: Any) -> None:
    """A thought comes in pieces, which are joined up to the one that has its signature."""
    last = items[-1] if items else None
    if not (isinstance(item, dict) and isinstance(last, dict)):
        items.append(item)
        return
    text = next((name for name in ("thinking", "text", "summary") if isinstance(last.get(name), str)), None)
    same = all(item.get(name) in (None, last.get(name)) for name in ("type", "index", "id"))
    if not (text and same) or last.get("signature"):
        items.append(item)
        return
    piece = item.get(text) or ""
    # Beside the signature, a provider sends the whole thought again, its end, or nothing.
    whole = piece if item.get("signature") and piece.startswith(last[text]) else last[text] + piece
    items[-1] = last | {name: value for name, value in item.items() if value is not None} | {text: whole}
