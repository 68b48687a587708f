"""The parts of a card that need no running bot."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.chat import documents
from bot.inbox.replies_to_cards import is_assent
from bot.tools.publish import review
from github_ops import Changes, FileChange


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(["", "a", "é\n", "x" * 99 + "\n"]), st.integers(0, 4000)), max_size=60)
)
def test_a_documents_pages_hold_all_of_it_within_a_modals_limits(shapes):
    sections = tuple((f"file {number}", unit * times) for number, (unit, times) in enumerate(shapes))
    pages = documents.pages(documents.pack(documents.Document("review_diff", "Diff", sections), str))
    assert "".join(text for page in pages for _, text in page) == "".join(text for _, text in sections)
    assert all(2 * len(page) + 2 <= 100 and all(len(text) <= 3000 for _, text in page) for page in pages)
    assert all(page[0][0] for page in pages if page)


@pytest.mark.parametrize(
    "text", ["yes", "LGTM!", "ok, go ahead please", ":+1:", "👍🏽", "Looks good to me, ship it"]
)
def test_bare_agreement_is_recognised(text):
    assert is_assent(text)


@pytest.mark.parametrize("text", ["yes, but rename it", "no", "thanks", "not ok", "ok?", "run it on main"])
def test_anything_more_is_an_instruction(text):
    assert not is_assent(text)


def test_whatever_can_weaken_the_checks_is_flagged():
    def file(path, status="modified", old_path=None):
        return FileChange(path, status, 1, 0, False, "100644", "100644", old_path)

    changes = Changes(
        (
            file("tests/test_new.py", "added"),
            file("tests/test_old.py", "deleted"),
            file("attic/a.txt", "renamed", "tests/test_a.py"),
            file("tests/test_b.py"),
            file("tests/conftest.py", "added"),
            file("scripts/ci"),
            file("package.json"),
        )
    )
    assert review.warnings(changes, ["./scripts/ci --fast"]) == [
        "Deletes tests: tests/test_old.py, tests/test_a.py.",
        "Changes existing tests: tests/test_b.py.",
        "Changes how the checks run: tests/conftest.py, scripts/ci.",
        "Changes dependencies or their settings: package.json.",
    ]
