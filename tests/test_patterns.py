"""Regular expressions must mean the same on every Python that Sayso supports."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")


def test_no_group_is_repeated_possessively():
    """Debian 12's Python 3.11.2 can end such a match in the wrong place. Write `(?>(?:...)*)` instead."""
    assert POSSESSIVE_GROUP.search("(?:a|bc)*+")
    found = [
        f"{path.relative_to(ROOT)}:{number}"
        for package in ("agent", "bot", "github_ops", "policies")
        for path in (ROOT / package).rglob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if POSSESSIVE_GROUP.search(line)
    ]
    assert found == []
