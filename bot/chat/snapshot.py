"""What a share freezes: requests, answers and the names of tools. It is given nothing else to leak."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import rfc8785

from policies.secrets import MASK, mask_environment, mask_generated, mask_whole

MAX_TEXT_CHARACTERS = 50_000
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_SHARE_TOKEN = re.compile(r"(?<=/s/)[\w-]{22,}")  # one share must not pass on the link to another
# A variable's value may name an internal host, so it is hidden unless it is a count, a switch or a mode.
_HARMLESS = re.compile(
    r"(?i:[\"']?(?:\d{1,6}(?:\.\d{1,3}){0,2}[a-z]{0,3}|true|false|yes|no|on|off|debug|info|warn(?:ing)?|error"
    r"|dev(?:elopment)?|test(?:ing)?|staging|prod(?:uction)?|utc)[\"']?[.,;]?)(?![^\s`])"
)
_QUOTED_VARIABLE = re.compile(
    rf"(?m)(`|^ {{0,8}}[-*] )([A-Z][A-Z0-9_]{{1,80}}=)(?!{_HARMLESS.pattern})[^`\n]+"
)


@dataclass(frozen=True)
class SharedTurn:
    """One run. `tools` has a name for each call, and `answer` is Markdown."""

    speaker: str
    requests: Sequence[str]
    answer: str
    tools: Sequence[str] = ()


def build_snapshot(title: str, turns: Sequence[SharedTurn], known_secrets: Iterable[str]) -> dict[str, Any]:
    known = tuple(known_secrets)

    def clean(text: str) -> str:
        text = _UNSTORABLE.sub("\ufffd", mask_environment(mask_whole(text, known), _HARMLESS))
        text = mask_generated(_SHARE_TOKEN.sub(MASK, _QUOTED_VARIABLE.sub(rf"\1\2{MASK}", text)))
        extra = len(text) - MAX_TEXT_CHARACTERS
        return text if extra <= 0 else f"{text[:MAX_TEXT_CHARACTERS]}\n[{extra} more characters]"

    def one_line(text: str) -> str:
        return " ".join(clean(text).split())[:200]

    return {
        "v": 1,
        "title": one_line(title) or "A shared thread",
        "turns": [
            {
                "speaker": one_line(turn.speaker),
                "requests": [clean(request) for request in turn.requests],
                "answer": clean(turn.answer),
                "tools": [{"name": one_line(name), "calls": n} for name, n in Counter(turn.tools).items()],
            }
            for turn in turns
        ],
    }


def snapshot_digest(snapshot: dict[str, Any]) -> str:
    """SHA-256, in hex, of the snapshot's RFC 8785 form."""
    return hashlib.sha256(rfc8785.dumps(snapshot)).hexdigest()
