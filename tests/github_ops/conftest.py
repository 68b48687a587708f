import pytest

from github_ops import History, Operation, Repositories
from tests.github_ops.fixtures import REPO, app, github, repo

__all__ = ["app", "github", "repo"]


@pytest.fixture
def repositories(tmp_path):
    return Repositories(tmp_path / "host")


@pytest.fixture
async def staging(app, repo, repositories):
    """A staging repository that holds the head of the default branch."""
    staging = repositories.staging(REPO, "thread")
    await staging.open()
    async with app.token(REPO, Operation.READ_CONTENTS) as token:
        await staging.mirror.fetch(token, await repo.head())
    return staging


@pytest.fixture
def history(staging):
    return History(staging)
