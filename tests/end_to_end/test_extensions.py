"""MCP servers and skills that the operator enables in sayso.toml."""

import sys
from pathlib import Path

import pytest

from tests.end_to_end.guards import kinds, results
from tests.world import REQUESTER, call

SERVER = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "agent/tools/mcp_server.py")]}


@pytest.mark.thorough
async def test_mcp_calls_ask_by_default_and_always_have_receipts(world):
    add = call("sample__add", a=2, b=3)
    world.configure({"mcp": {"sample": SERVER, "absent": {"command": str(world.folder / "no-such-program")}}})
    thread = await world.mention("add them", add, add, "Five.")
    card = await thread.card()
    assert "MCP server absent are not available" in thread.text
    assert '"b": 3' in card.content
    await thread.click(card, "deny")
    await thread.approve()
    await thread.reply()
    denied, added = results(thread)
    assert ("denied" in denied, added) == (True, "5")

    world.configure({"mcp": {"sample": {"allow": ["add"]}}})
    await thread.mention("add, then crash", add, call("sample__pid", then_exit=True), "It went away.")
    await thread.approve()
    await thread.reply()
    assert len(thread.cards) == 3
    assert "outcome is unknown" in results(thread)[-1]

    outcomes = await world.receipts(type="outcome")
    assert kinds(outcomes) == [("mcp", "succeeded"), ("mcp", "succeeded"), ("mcp", "unknown")]
    assert [(e["authority"]["by"], e["authority"]["approvers"]) for e in outcomes[:2]] == [
        ("approval", [REQUESTER]),
        ("policy", []),
    ]
    assert outcomes[0]["action"]["tool"] == "add"


@pytest.mark.thorough
async def test_skills_are_offered_only_once_the_operator_enables_them(world):
    await (await world.mention("without skills", "Done.")).reply()
    assert "use_skill" not in world.model.requests[-1].tools

    skill = world.folder / "house-style" / "SKILL.md"
    skill.parent.mkdir()
    skill.write_text("---\nname: house-style\ndescription: How we write.\n---\nUse short words.\n")
    world.configure({"agent": {"skills": [str(skill.parent)]}})
    thread = await world.mention("with skills", call("use_skill", name="house-style"), "Done.")
    await thread.reply()
    assert "How we write." in world.model.requests[-1].system
    assert "Use short words." in results(thread)[0]
    assert thread.cards == []
    assert (await world.receipts(type="run"))[-1]["enabled"]["skills"] == [str(skill.parent)]
