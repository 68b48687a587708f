import pytest

from github_ops.links import linked_branch, references

SITE = "https://github.com"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fix #12.", [(None, 12)]),
        ("fix issue 12, then PR #7 and (#8)", [(None, 12), (None, 7), (None, 8)]),
        ("see acme/app#3 and ACME/app#3", [("acme/app", 3)]),
        ("https://github.com/acme/app.js/issues/4#issuecomment-99", [("acme/app.js", 4)]),
        ("review (https://www.github.com/acme/app/pull/5/files?w=1)!", [("acme/app", 5)]),
        (
            "<https://github.com/acme/app/pull/5|this>, github.com/acme/lib/pull/6",
            [("acme/app", 5), ("acme/lib", 6)],
        ),
        ("https://github.com.example.test/acme/app/pull/5 https://example.test/github.com/a/b/pull/6", []),
        ("https://example.test/docs/page#12 #12ab #0 #012 C#9 &#39; #3-way #12345678901", []),
        ("```\n#1 0x00 in main\n#2 0x01 in start\n``` is the crash of #9", [(None, 9)]),
    ],
)
def test_references_are_found_as_people_write_them(text, expected):
    assert [(each.repo, each.number) for each in references(text, SITE)] == expected


def test_a_link_counts_only_on_the_server_in_use():
    text = "https://git.acme.test/acme/app/issues/1 https://github.com/acme/app/issues/2"
    assert [each.number for each in references(text, "https://git.acme.test")] == [1]


def test_a_link_to_a_branch_gives_its_whole_name():
    text = "Tests fail on https://github.com/acme/app/tree/mia/caf%C3%A9-v1.2."
    assert linked_branch(text, SITE) == ("acme/app", "mia/café-v1.2")
    assert linked_branch("https://github.com/acme/app/pull/1", SITE) is None
