"""A GitHub stand-in with one repository, and a real App pointed at it."""

from functools import cache

import pytest

from bot.demo.standins.github import GitHubStandin, new_private_key
from github_ops import GitHubApp, Person
from tests.world.contracts import github_mismatches

REPO = "acme/app"
BRANCH = "sayso/fix"
AUTHOR = Person("Sample Dev", "dev@example.com")
BOT = Person("sayso[bot]", "bot@example.com")
LINES = "".join(f"line {number}\n" for number in range(1, 21))
FILES = {"README.md": "Hello\n", "app.py": LINES, ".gitignore": "*.log\n"}

private_key = cache(new_private_key)


def app_for(github, settling_seconds=1.5):
    """It soon stops retrying, so that a test of a lasting refusal is quick."""
    addresses = github.api_url, github.server_url
    return GitHubApp(github.app.id, github.app.private_key, *addresses, settling_seconds=settling_seconds)


@pytest.fixture
async def github():
    async with GitHubStandin(private_key=private_key()) as standin:
        yield standin
    assert not (mismatches := github_mismatches(standin)), "\n".join(mismatches)


@pytest.fixture
async def repo(github):
    return await github.add_repository(REPO, FILES)


@pytest.fixture
async def app(github):
    app = app_for(github)
    yield app
    await app.aclose()
