import pytest

from agent.sandboxes import BubblewrapSandbox, HostSandbox
from tests.agent.sandboxes.contract import SandboxContract


class TestBubblewrap(SandboxContract):
    @pytest.fixture
    async def sandbox(self, tmp_path):
        async with BubblewrapSandbox(tmp_path / "box") as sandbox:
            yield sandbox


class TestHost(SandboxContract):
    @pytest.fixture
    async def sandbox(self, tmp_path):
        async with HostSandbox(tmp_path / "box") as sandbox:
            yield sandbox
