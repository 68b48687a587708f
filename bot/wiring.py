"""Constructor injection: a part's arguments name, by type, the collaborators that it uses."""

from inspect import Parameter, signature
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Wiring:
    """Only `bot.app` has one, at the start. No part can reach anything that it did not declare."""

    def __init__(self, *parts: object) -> None:
        self._parts: dict[object, Any] = {type(part): part for part in parts}

    def bind(self, kind: object, part: object) -> None:
        """For a protocol or a function type, which cannot be built."""
        self._parts[kind] = part

    def build(self, kind: type[T]) -> T:
        """The one instance of a class, made from those of its required arguments' types."""
        if kind not in self._parts:
            required = (
                each for each in signature(kind).parameters.values() if each.default is Parameter.empty
            )
            self._parts[kind] = kind(*(self.build(each.annotation) for each in required))
        return cast(T, self._parts[kind])
