"""An entry before it is chained, and how its values are made safe to keep for ever."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

from bot.receipts.format import LARGEST_INTEGER, Json, entry_hash
from policies.secrets import MASK, mask_whole

MAX_DEPTH = 16
MAX_FIELD_CHARACTERS = 150_000  # of one field's text together; escaped, an entry still fits in a line
_REMEMBERED_CHARACTERS = 4000
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Draft:
    """Receipts are found by their latest entry, so give each one its `run`, `requester`, `thread` and so on.

    `kind` and `repo` default to the action's. Fields left as None are left out of the entry.
    """

    type: Literal["run", "decision", "intent", "outcome", "restore"]
    receipt: str | None = None
    run: str | None = None
    requester: str | None = None
    thread: str | None = None
    repo: str | None = None
    kind: str | None = None
    action: Mapping[str, Any] | None = None
    digest: str | None = None
    authority: Mapping[str, Any] | None = None
    token: Mapping[str, Any] | None = None
    status: str | None = None
    evidence: Mapping[str, Any] | None = None
    shown: Mapping[str, Any] | None = None
    enabled: Mapping[str, Any] | None = None
    link: str | None = None
    origin: str | None = None


class Redactor:
    """Turns any draft into fields that hold no secret and that RFC 8785 can write."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._mask = partial(mask_whole, known=tuple(secrets), keep_commands=True)
        # A receipt's entries repeat nearly all of their text, and masking is most of an append's work.
        self._mask_remembered = lru_cache(maxsize=2048)(self._mask)

    def fields(self, draft: Draft) -> Json:
        given = {name: value for name, value in vars(draft).items() if value is not None}
        for name in ("kind", "repo"):
            if draft.action and draft.action.get(name):
                given.setdefault(name, draft.action[name])
        fields, redacted = {}, False
        for name, value in given.items():
            field = _Field(self)
            fields[name] = field.clean(value)
            redacted |= field.lost_something or (name == "action" and field.converted)
        # An action copied from an earlier entry may have been masked already.
        copied = MASK in str(fields.get("action", "")) and entry_hash(fields["action"]) != draft.digest
        return fields | {"redacted": redacted or copied}

    def mask(self, text: str) -> str:
        return self._mask_remembered(text) if len(text) <= _REMEMBERED_CHARACTERS else self._mask(text)


class _Field:
    """One field's walk, which keeps count of its size and of what had to change."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._room = MAX_FIELD_CHARACTERS
        self.lost_something = False
        self.converted = False

    def clean(self, value: Any, depth: int = 0) -> Any:
        self._room -= 2
        if isinstance(value, str):
            return self._text(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int) and abs(value) <= LARGEST_INTEGER:
            return int(value)
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            return self._collection(value, depth + 1)
        self.converted = True
        if isinstance(value, int) and value.bit_length() > 4096:  # too long for str()
            return self._text(hex(value))
        return self._text(value.decode(errors="replace") if isinstance(value, bytes) else str(value))

    def _collection(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            self.lost_something = True
            return "[nested too deeply]"
        if isinstance(value, Mapping):
            pairs = self._while_it_fits(value.items())
            return {self._name(name): self.clean(item, depth) for name, item in pairs}
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [self.clean(item, depth) for item in self._while_it_fits(items)]

    def _while_it_fits(self, items: Iterable[Any]) -> Iterable[Any]:
        for item in items:
            if self._room <= 0:
                self.lost_something = True
                return
            yield item

    def _name(self, name: Any) -> str:
        self.converted |= not isinstance(name, str)
        return self._text(str(name))

    def _text(self, text: str) -> str:
        kept = self._redactor.mask(text if text.isascii() else _SURROGATE.sub("\ufffd", text))
        # One long text takes at most three quarters of what is left, so the short ones after it survive.
        share = max(self._room * 3 // 4, 200)
        if len(kept) > share:
            kept = f"{kept[:share]}[{len(kept) - share} more characters]"
        self._room -= len(kept)
        self.lost_something |= kept != text
        return kept
