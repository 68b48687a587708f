"""docs/security.md backs each invariant with tests that exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parent
MANUAL = (TESTS.parent / "docs" / "security.md").read_text(encoding="utf-8")


def test_each_invariant_names_tests_and_all_of_them_exist():
    sources = (path.read_text(encoding="utf-8") for path in TESTS.rglob("test_*.py"))
    defined = {name for source in sources for name in re.findall(r"def (test_\w+)", source)}
    invariants = re.findall(r"^### \d+\. .*?(?=^#)", MANUAL, re.M | re.S)
    assert len(invariants) == 11
    for invariant in invariants:
        named = set(re.findall(r"`(test_\w+)`", invariant))
        assert named
        assert named - defined == set()
