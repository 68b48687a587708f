import sys
from pathlib import Path

import pytest

from bot.config import Policy
from bot.setup.extensions import check_mcp_servers, check_skills

SERVER = {"command": sys.executable, "args": [str(Path(__file__).parents[2] / "agent/tools/mcp_server.py")]}


@pytest.mark.parametrize(("skill", "status"), [("xlsx", "ok"), ("xslx", "failed")])
async def test_a_skill_that_would_stop_the_start_is_a_failure(skill, status):
    [check] = await check_skills(Policy(agent={"skills": [skill]}))
    assert (check.status, skill in check.detail) == (status, True)


@pytest.mark.thorough
async def test_each_mcp_server_is_tried_and_its_allowed_tools_looked_for(tmp_path):
    servers = {
        "good": SERVER | {"allow": ["add", "env.*"]},
        "misspelt": SERVER | {"allow": ["ad"]},
        "absent": {"command": str(tmp_path / "nothing")},
        "unset": SERVER | {"env": {"KEY": "${A_VARIABLE_THAT_IS_NOT_SET}"}},
    }
    good, misspelt, absent, unset = await check_mcp_servers(Policy(mcp=servers))
    assert (good.status, misspelt.status, absent.status, unset.status) == (
        "ok",
        "warning",
        "failed",
        "failed",
    )
    assert "add, env.get" in misspelt.fix
    assert "nothing" in absent.fix
    assert "A_VARIABLE_THAT_IS_NOT_SET" in unset.detail
