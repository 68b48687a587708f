import json

import pytest

from agent.sandboxes import BubblewrapSandbox
from agent.tools import sandbox_tools


@pytest.fixture
async def sandbox():
    async with BubblewrapSandbox() as started:
        yield started


@pytest.fixture
def use(sandbox):
    async def use(name, /, *, options=None, **arguments):
        [tool] = sandbox_tools(sandbox, [name], **options or {}).values()
        return await tool.run(tool.parse(json.dumps(arguments)))

    return use
