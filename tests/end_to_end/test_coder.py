"""The main job with a Coder workspace as the sandbox and the AI Gateway as the model, on one token."""

import pytest

from tests.standins.coder import CoderStandin, Template
from tests.world import FIX, PUBLISH, RUN_TESTS, call

CONFIG = '[sandbox.coder]\ntemplate = "python"\nparameters = { cpu = 2 }\nttl = "2h"'


@pytest.fixture
async def coder(tmp_path):
    async with CoderStandin(tmp_path / "coder") as coder:
        coder.workspaces.templates = [Template("python", parameters={"cpu": None})]
        yield coder


@pytest.fixture
async def world(coder, make_world):
    env = {"SAYSO_SANDBOX": "coder", "SAYSO_MODEL": "coder/gpt-4o", "OPENAI_API_KEY": None, **coder.env}
    world = await make_world(config=CONFIG, env=env)
    coder.gateway.upstream, coder.gateway.central_key = world.model.url, world.model.api_key
    return world


@pytest.mark.thorough
async def test_a_fix_becomes_a_pull_request_across_a_restart(world, coder):
    thread = await world.mention(
        "fix add", FIX, RUN_TESTS, PUBLISH, call("bash", command="cat calc.py"), "Ok."
    )
    command = await thread.card()  # an uncontained sandbox asks before it runs code
    assert "python3 -m unittest" in command.content
    await thread.click(command, "approve")
    publish = await thread.card()
    assert "+    return a + b" in publish.content and world.github.writes == []
    assert "OK" in world.model.requests[-1].last.text

    await world.restart()
    await thread.click(publish, "approve")
    assert "Ok." in (await thread.reply()).content
    assert [pull.title for pull in world.repo.pulls] == ["Fix add"]
    assert "a + b" in world.model.requests[-1].last.text

    (workspace,) = coder.workspaces.all
    assert (workspace.parameters, workspace.ttl_ms) == ({"cpu": "2"}, 7_200_000)
    assert "a + b" in (workspace.home / "workspace/calc.py").read_text()
    assert len(coder.gateway.passed) == len(world.model.requests)
    outcomes = await world.receipts(type="outcome")
    assert [entry["kind"] for entry in outcomes] == ["sandbox", "bash", "commit", "push", "pull_request"]
    assert {entry["status"] for entry in outcomes} == {"succeeded"}
    assert workspace.name in str(outcomes[0]["action"])
    entered = coder.terminals.decoded()
    assert b"python3 -m unittest" in entered
    for secret in (coder.token, *(token.value for token in world.github.tokens)):
        assert secret.encode() not in entered
    assert coder.token not in world.log + thread.text


async def test_a_failed_build_and_a_spent_budget_are_explained_in_the_thread(world, coder):
    coder.workspaces.templates[0].build_error = "insufficient quota"
    thread = await world.mention("fix add", FIX, "Fixed.")
    await thread.shows("insufficient quota")
    assert [workspace.transitions for workspace in coder.workspaces.all] == [["start", "delete"]]
    outcomes = await world.receipts(type="outcome", kind="sandbox")
    changes = [(entry["action"]["change"], entry["status"]) for entry in outcomes]
    assert changes == [("create", "failed"), ("delete", "succeeded")]

    coder.workspaces.templates[0].build_error = None
    coder.gateway.budget_spent = True
    await thread.mention("try again", "Fixed.")
    await thread.shows("budget on Coder is spent")
