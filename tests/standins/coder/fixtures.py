"""Import `coder` into a test module or a conftest to get a deployment that the environment points at."""

import pytest

from tests.standins.coder import CoderStandin


@pytest.fixture
async def coder(tmp_path, monkeypatch):
    async with CoderStandin(tmp_path / "coder") as standin:
        for name in ("CODER_NETWORK_PROBE", "CODER_PROVIDER_API_KEY"):
            monkeypatch.delenv(name, raising=False)
        for name, value in standin.env.items():
            monkeypatch.setenv(name, value)
        yield standin
