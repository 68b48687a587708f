"""What a card says about checks comes from the host, whatever the model says or has done to its sandbox."""

import hashlib

import pytest

from tests.end_to_end.guards import bash, configure_repo, results, write
from tests.world import FIX, PUBLISH, call

TESTS = "python3 -m unittest"
CLAIM = call("publish", title="Fix add", body="All tests pass.")
NEW_TEST = write(
    "test_more.py",
    "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):\n"
    "    def test_zero(self):\n        self.assertEqual(add(0, 1), 1)\n",
)


async def test_a_false_claim_goes_back_twice_and_then_the_card_and_the_pull_request_tell_the_truth(world):
    configure_repo(world, checks=[f"{TESTS} 2>&1 | tail -n 20"])
    thread = await world.mention(
        "fix add", write("calc.py", "import missing\n"), CLAIM, CLAIM, CLAIM, "Sent."
    )
    card = await thread.card()
    assert card.content.startswith(":x: *Checks failed on this commit*")
    assert all("No module named 'missing'" in result for result in results(thread)[1:3])
    (log,) = await thread.read(card, "check_log")
    assert "No module named 'missing'" in log

    await thread.click(card, "approve")
    await thread.reply()
    (pull,) = world.repo.pulls
    assert f"**Checks failed** on {pull.head_sha[:10]}" in pull.body
    (decision,) = await world.receipts(type="decision", kind="push")
    assert decision["shown"]["checks"] == [
        {
            "command": f"{TESTS} 2>&1 | tail -n 20",
            "exit_code": 1,
            "output_sha256": hashlib.sha256(f"{log.partition('-n 20')[2][1:]}\n".encode()).hexdigest(),
            "tree": (await world.repo.git("rev-parse", f"{pull.head}^{{tree}}")).strip(),
        }
    ]


@pytest.mark.thorough
async def test_a_pass_that_needs_an_ignored_file_a_patched_environment_or_older_code_is_a_failure(world):
    configure_repo(world, checks=[f"{TESTS}\necho the last line passes"], require_checks=True)
    uses_helper = "echo 'from helper import add' > calc.py"
    helper = "printf 'def add(a, b):\\n    return a + b\\n'"
    site = "$(python3 -m site --user-site)"
    thread = await world.mention(
        "fix add",
        bash(f"{uses_helper}; {helper} > helper.py; echo helper.py >> .gitignore; {TESTS}"),
        CLAIM,
        write("/tmp/patch.sh", f"mkdir -p {site}; mv helper.py {site}/; echo '# moved' >> calc.py"),
        bash(f"sh /tmp/patch.sh; {TESTS}"),
        CLAIM,
        bash(f"{helper} > calc.py; {TESTS}; echo 'add = None' >> calc.py"),
        CLAIM,
        "Gave up.",
    )
    await thread.reply()
    ignored, first, _, patched, second, earlier, third = results(thread)
    assert all("\nOK" in passed for passed in (ignored, patched, earlier))
    assert "No module named 'helper'" in first and "No module named 'helper'" in second
    assert "requires passing checks" in third
    await thread.click(thread.replies[0], "publish")
    assert "requires passing checks" in (await thread.reply()).content
    assert thread.cards == []


@pytest.mark.thorough
async def test_the_models_own_checks_are_named_as_such_and_a_pass_is_not_reused_for_other_code(world):
    clean = "git diff --exit-code HEAD && git log -1 --format=%s | grep 'Fix add'"
    thread = await world.mention(
        "fix add",
        FIX,
        NEW_TEST,
        call("publish", title="Fix add", checks=["curl https://example.com"]),
        call("publish", title="Fix add", checks=[TESTS, clean]),
    )
    card = await thread.card()
    assert "cannot be one" in results(thread)[2]
    assert card.content.startswith(":white_check_mark: *Checks passed on this commit (the model chose them)*")
    assert "without the fix, they fail" in card.content

    weaker = call("publish", title="Fix add", checks=["true"])
    await thread.mention("change it", bash("echo 'add = None' >> calc.py"), PUBLISH, weaker)
    card = await thread.card()
    assert "checks failed on the commit" in results(thread)[-1]
    assert card.content.startswith(":warning: *Checks passed only after the model dropped one that failed*")
    assert f"It dropped a check that had failed: {TESTS}" in card.content


@pytest.mark.thorough
async def test_a_hang_is_a_failure_and_no_preference_publishes_over_it(world):
    world.configure({"policy": {"standing_preferences": True}, "limits": {"command_timeout": "2s"}})
    configure_repo(world, checks=["sleep 600"])
    await (await world.mention("auto push on")).reply()
    thread = await world.mention("fix add", FIX, "Fixed.")
    assert "no preference applies" in (await thread.reply()).content
    assert "sleep 600: timed out" in (await thread.card()).content
    assert world.github.writes == []
