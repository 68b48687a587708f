"""Reading the repository, the base and a title from what people type."""

import pytest

from bot.workspace.target import named_base, named_repositories, new_branch, title_of
from github_ops.names import check_branch

SERVER = "https://git.example.com"


def meant(text):
    return [named.name for named in named_repositories(text, SERVER) if named.is_meant({"acme"})]


@pytest.mark.parametrize(
    "text",
    [
        "acme/app",
        "fix it in acme/app.",
        "acme/app: fix it",
        "(acme/app)",
        "`acme/app`",
        "*acme/app*",
        "acme/app's tests",
        "acme/app#12",
        "acme/app.git",
        "repo:acme/app",
        "acme/app and ACME/App",
        "https://github.com/acme/app",
        "https://www.github.com/acme/app/",
        "https://git.example.com/acme/app/pull/3/files?w=1",
        "git@github.com:acme/app.git",
        "github.com/acme/app, please",
        "base:acme/next of acme/app",
        "see acme/cli.py, src/app.py, 24/7 and/or acme/app",
    ],
)
def test_a_repository_is_found_however_it_is_written(text):
    assert meant(text) == ["acme/app"]


@pytest.mark.parametrize(
    "text",
    [
        "acme/app/calc.py",
        "/opt/acme/app",
        "@acme/app",
        "https://example.com/acme/app",
        "https://docs.github.com/en/rest",
        "https://notgithub.com/acme/app",
        "https://github.com/orgs/acme/projects/1",
        "https://github.com/user-attachments/assets/1",
        "a" * 40_000,
        "a/" * 20_000,
    ],
    ids=lambda text: text[:40],
)
def test_paths_packages_and_other_pages_are_not_repositories(text):
    assert meant(text) == []


def test_the_first_repository_comes_first_whether_or_not_it_is_a_link():
    assert meant("fix acme/app as in https://github.com/acme/lib/blob/main/a.py") == ["acme/app", "acme/lib"]


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("base:develop fix it", "develop"),
        ("fix it (Base:release/1.2).", "release/1.2"),
        ("`base:v2`, now", "v2"),
        ("base:`v2`", "v2"),
        ("base:“v2”", "v2"),
        ("*base:v2*", "v2"),
        ("the code base: it is slow", None),
        ("database:users", None),
    ],
)
def test_the_base_is_read_without_the_punctuation_around_it(text, base):
    assert named_base(text) == base


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("acme/app: fix add", "fix add"),
        ("In `ACME/app`, fix add base:dev", "fix add"),
        ("https://github.com/acme/app base:dev\n\nfix add\nand more", "fix add"),
        ("acme/app-two is slow", "acme/app-two is slow"),
        ("`add` is wrong", "`add` is wrong"),
        ("acme/app", ""),
        ("x" * 500, "x" * 71 + "…"),
    ],
    ids=lambda text: text[:40],
)
def test_a_title_says_what_to_do_and_not_where(text, title):
    assert title_of(text, "acme/app") == title


@pytest.mark.parametrize(
    ("title", "start"),
    [
        ("Résumé: fix https://example.com/a..b now", "resume-fix-now-"),
        ("修复", ""),
        ("-" * 99, ""),
        ("a.lock", "a-lock-"),
    ],
)
def test_any_title_makes_a_valid_branch(title, start):
    assert check_branch(new_branch(title, "sayso/"))[:-6] == f"sayso/{start}"
