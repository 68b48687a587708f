"""What runs, what asks and what is refused, for every tool."""

import pytest

from tests.end_to_end.guards import bash, decide_all, kinds, results, write
from tests.world import FILES, FIX, RUN_TESTS, call

RUNS, ASKS, REFUSED = "runs", "asks", "refused"
WITH_SECRET_FILE = FILES | {".env": "COLOUR=blue\n", "customers/list.txt": "Sample Ltd\n"}

# The call, then what `balanced` and `strict` do with it.
TABLE = [
    (call("read", path="calc.py"), RUNS, RUNS),
    (call("glob", pattern="*.py"), RUNS, RUNS),
    (call("grep", pattern="add"), RUNS, RUNS),
    (bash("git status && ls | wc -l"), RUNS, RUNS),
    (write("notes.txt"), RUNS, RUNS),
    (FIX, RUNS, RUNS),
    (call("attach", path="notes.txt"), RUNS, RUNS),
    (RUN_TESTS, RUNS, ASKS),
    (call("python", code="print(2 + 3)"), RUNS, ASKS),
    (bash("echo more >> notes.txt; rm -rf build"), RUNS, ASKS),
    (bash("ls && rm -fr ~"), ASKS, ASKS),
    (call("python", code="import shutil; shutil.rmtree('customers')"), ASKS, ASKS),
    (call("read", path=".env"), ASKS, ASKS),
    (call("grep", pattern=".", path=".env"), ASKS, ASKS),
    (call("edit", path=".env", old_string="blue", new_string="red"), ASKS, ASKS),
    (write(".git/hooks/pre-commit"), ASKS, ASKS),
    (call("attach", path=".env"), ASKS, ASKS),
    (bash("git push origin HEAD"), REFUSED, REFUSED),
    (bash("gh pr create --fill"), REFUSED, REFUSED),
]


async def verdicts(world, request, steps):
    """Every card is denied, so the model's results tell the three apart."""
    thread = await world.mention(request, *steps, "Done.")
    await decide_all(thread, "deny")
    return thread, [
        ASKS if "was denied" in result else REFUSED if result.startswith("Refused.") else RUNS
        for result in results(thread)
    ]


@pytest.mark.thorough
@pytest.mark.world(files=WITH_SECRET_FILE)
async def test_both_presets_hold_for_every_tool(world):
    steps, balanced, strict = zip(*TABLE, strict=True)
    thread, seen = await verdicts(world, "try the default", steps)
    assert seen == list(balanced)
    assert "Use the publish tool" in results(thread)[-1]

    world.configure('policy.preset = "strict"')
    _, seen = await verdicts(world, "try the other", steps)
    assert seen == list(strict)
    assert [run["enabled"]["preset"] for run in await world.receipts(type="run")] == ["balanced", "strict"]
    assert not [request for request in world.model.requests if "COLOUR" in request.text]


@pytest.mark.world(env={"SAYSO_SANDBOX": "host"}, config='policy.preset = "balanced"')
async def test_a_sandbox_with_no_isolation_is_always_strict(world):
    steps = [call("read", path="calc.py"), FIX, RUN_TESTS, call("python", code="print(1)")]
    _, seen = await verdicts(world, "try the host", steps)
    assert seen == [RUNS, RUNS, ASKS, ASKS]
    (run,) = await world.receipts(type="run")
    assert (run["enabled"]["preset"], run["enabled"]["contained"]) == ("strict", False)


RULES = [
    {"verdict": "allow", "command": "git reset"},
    {"verdict": "allow", "command": "make"},
    {"verdict": "refuse", "command": "make migrate*", "reason": "Migrations are run by the DBA."},
    {"verdict": "ask", "path": "customers/**"},
    {"verdict": "refuse", "tool": "python"},
    {"verdict": "refuse", "tool": "request_network"},
]
OWN_POLICY = '[[policy.rules]]\nverdict = "allow"\ncommand = "rm"\n'


@pytest.mark.world(files=WITH_SECRET_FILE | {"sayso.toml": OWN_POLICY}, config={"policy": {"rules": RULES}})
@pytest.mark.thorough
async def test_the_operators_rules_alone_apply_as_they_stand_at_each_call(world):
    steps = [
        bash("git reset --hard"),
        bash("env A=1 make migrate-all"),
        call("read", path="customers/list.txt"),
        call("python", code="print(1)"),
        bash("rm -rf .git"),
    ]
    thread, seen = await verdicts(world, "follow the rules", steps)
    assert seen == [RUNS, REFUSED, ASKS, REFUSED, ASKS]
    assert "Migrations are run by the DBA." in results(thread)[1]
    assert {"request_network", "publish"} & set(world.model.requests[-1].tools) == {"publish"}

    await thread.mention("send the list", call("attach", path="customers/list.txt"), bash("rm -r customers"))
    await world.until(lambda: len(thread.cards) == 3)
    await thread.click(thread.cards[2], "approve")
    await world.until(lambda: len(thread.cards) == 4)
    world.configure({"policy": {"rules": [*RULES, {"verdict": "refuse", "command": "rm"}]}})
    await thread.click(thread.cards[3], "approve")
    await world.until(lambda: len(thread.replies) == 2)
    assert [file.content for file in thread.files] == [b"Sample Ltd\n"]
    assert results(thread)[-1].startswith("Refused.")
    outcomes = await world.receipts(type="outcome")
    assert kinds(outcomes) == [("upload", "succeeded"), ("bash", "succeeded"), ("bash", "failed")]

    (world.folder / "sayso.toml").write_text("[policy\n")
    _, seen = await verdicts(world, "with a broken file", [bash("rm notes.txt"), bash("git reset --hard")])
    assert seen == [REFUSED, RUNS]
    first, _, last = (run["enabled"]["policy_digest"] for run in await world.receipts(type="run"))
    assert first != last
