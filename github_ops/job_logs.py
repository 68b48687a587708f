"""The part of a GitHub Actions job's log that explains its failure.

A log does not end with the failure: clean-up steps and the logs of service containers follow it.
"""

import re

LOG_TAIL = 8_000
GAP = "[...]\n"
_FIRST_ERRORS, _LAST_ERRORS = 5, 3
_ERROR = b"##[error]"
_CLEAN_UP = (b"Post job cleanup.", b"Print service container logs", b"Stop and remove container")
_NOISE = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[0-9;]*[A-Za-z]|\r", re.MULTILINE)


def excerpt(log: bytes) -> str:
    """At most `LOG_TAIL` characters: the errors with the lines before each, or else the last step's end."""
    ends = _error_ends(log) or [_steps_end(log)]
    size = 4 * LOG_TAIL  # before timestamps and colours are taken out
    while len(text := GAP.join(_clean(log, *span) for span in _spans(ends, size))) > LOG_TAIL:
        size = size * 9 // 10
    return text


def _error_ends(log: bytes) -> list[int]:
    """Where the lines of the first and the last few errors end."""
    found, first, last = set(), -1, len(log)
    for _ in range(_FIRST_ERRORS):
        if (first := log.find(_ERROR, first + 1)) < 0:
            break
        found.add(first)
    for _ in range(_LAST_ERRORS):
        if (last := log.rfind(_ERROR, 0, last)) < 0:
            break
        found.add(last)
    return sorted({log.find(b"\n", at, at + 500) + 1 or min(at + 500, len(log)) for at in found})


def _steps_end(log: bytes) -> int:
    starts = [at for words in _CLEAN_UP if (at := log.find(words)) >= 0]
    return (log.rfind(b"\n", 0, min(starts)) + 1 if starts else 0) or len(log)


def _spans(ends: list[int], size: int) -> list[tuple[int, int]]:
    """The `size` bytes before each end, joined where they meet."""
    spans: list[tuple[int, int]] = []
    for end in ends:
        start = max(0, end - size)
        spans.append((spans.pop()[0] if spans and start <= spans[-1][1] else start, end))
    return spans


def _clean(log: bytes, start: int, end: int) -> str:
    if start:  # begin with a whole line, unless that would drop most of the span
        start = log.find(b"\n", start - 1, (start + end) // 2) + 1 or start
    return _NOISE.sub("", log[start:end].decode(errors="replace"))
