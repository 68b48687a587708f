import pytest

from tests.standins.coder.fixtures import coder  # noqa: F401


@pytest.fixture
def sent():
    return []


@pytest.fixture
def notify(sent):
    def notify(team: str) -> str:
        """Tells a team."""
        sent.append(team)
        return f"told {team}"

    return notify
