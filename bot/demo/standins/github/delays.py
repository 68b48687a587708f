"""GitHub's servers learn of a new token or push one by one. Here that is counted in calls, not seconds."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from bot.demo.standins.github.app import Token
from bot.demo.standins.github.records import ZERO, Activity, Refusal

_REFUSALS = ((401, "Bad credentials"), (404, "Not Found"), (403, "Resource not accessible by integration"))


@dataclass
class Delays:
    token_calls: int = 0
    """How many calls with a new token REST refuses, and git too: with 401, 404 and 403 in turn."""
    branch_calls: int = 0
    """How many calls to each REST route still see a branch as it was before the App pushed to it."""
    refused: list[int] = field(default_factory=list)
    """The status of each refusal of a new token."""
    _token_calls: Counter[tuple[str, str]] = field(default_factory=Counter, repr=False)
    _branch_calls: Counter[tuple[int, str]] = field(default_factory=Counter, repr=False)

    def __post_init__(self) -> None:
        self._refusals = itertools.cycle(_REFUSALS)

    def refusal_of(self, token: Token | None, service: str) -> Refusal | None:
        if token is None:
            return None
        self._token_calls[token.value, service] += 1
        if self._token_calls[token.value, service] > self.token_calls:
            return None
        refusal = Refusal(*next(self._refusals))
        self.refused.append(refusal.status)
        return refusal

    def head_seen(self, route: str, push: Activity) -> str | None:
        """Where `route` believes that the branch is, which `push` moved last."""
        self._branch_calls[push.id, route] += 1
        head = push.after if self._branch_calls[push.id, route] > self.branch_calls else push.before
        return None if head == ZERO else head
