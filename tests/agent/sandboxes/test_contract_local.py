import pytest

from agent.sandboxes import BubblewrapSandbox, HostSandbox
from tests.agent.sandboxes.contract import SandboxContract, check_python_tool


class LocalContract(SandboxContract):
    @pytest.mark.thorough  # in place of `slow`: a local sandbox is lent its packages
    async def test_the_python_tool_has_its_packages(self, sandbox):
        await check_python_tool(sandbox)


class TestBubblewrap(LocalContract):
    @pytest.fixture
    async def sandbox(self, tmp_path):
        async with BubblewrapSandbox(tmp_path / "box") as sandbox:
            yield sandbox


@pytest.mark.thorough
class TestHost(LocalContract):
    @pytest.fixture
    async def sandbox(self, tmp_path):
        async with HostSandbox(tmp_path / "box") as sandbox:
            yield sandbox
