import pytest

from agent.sandboxes import BubblewrapSandbox, HostSandbox
from tests.agent.sandboxes.contract import SandboxContract, check_python_tool


class LocalContract(SandboxContract):
    async def test_the_python_tool_has_its_packages(self, sandbox):  # not slow here
        await check_python_tool(sandbox)


class TestBubblewrap(LocalContract):
    @pytest.fixture
    async def sandbox(self, tmp_path):
        async with BubblewrapSandbox(tmp_path / "box") as sandbox:
            yield sandbox


class TestHost(LocalContract):
    @pytest.fixture
    async def sandbox(self, tmp_path):
        async with HostSandbox(tmp_path / "box") as sandbox:
            yield sandbox
