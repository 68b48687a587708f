"""A quick selection from the full run, `python -m tests.faults`, and the proof that its judge can fail."""

import shutil

import pytest

from tests.faults.campaign import campaign
from tests.faults.judge import left_running
from tests.faults.tracing import Boundary

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")

COMMENT = "POST repo/issues/{number}/comments"
WRITES = ("chat.postMessage", "git push", "POST repo/pulls", COMMENT, "files.completeUploadExternal")


def is_write(step):
    return step.label.startswith(WRITES)


async def test_kills_and_lost_responses_just_after_writes_lose_nothing_and_repeat_nothing(forks):
    just_after = [
        Boundary(label, 1, after=True) for label in ("chat.postMessage card", "POST repo/pulls", COMMENT)
    ]
    async with campaign(forks) as faults:
        await faults.kill_at(just_after, at_once=3, random_kills=2)
        await faults.answer_badly(["dropped responses"], only=is_write)

        findings = await faults.judge()
        assert not findings, str(findings)
        assert not faults.missed
        assert faults.counts["dropped responses"] == 7  # three kinds of message, and the four other writes

        # The pull request that GitHub made unheard was found, and is reported like any other.
        unheard = next(job for job in faults.jobs.all if job.name == "job2")
        assert [step.label for step in faults.tracing.steps("job2")].count("POST repo/pulls") == 1
        assert unheard.repo.pulls[0].url in str(unheard.thread.cards[0].blocks)
        assert ":warning:" not in unheard.thread.cards[0].content

        await faults.world.kill()
        assert await left_running(faults.world) == []


@pytest.mark.thorough
async def test_without_the_look_up_before_a_retry_the_judge_finds_duplicates(forks):
    async with campaign(forks, env={"FORK_PRELUDE": "tests.faults.sabotage:remove_look_ups"}) as faults:
        faults.tracing.drop("chat.postMessage", when=lambda step: step.label.endswith("card"))
        faults.tracing.drop("files.completeUploadExternal")
        faults.tracing.drop("chat.postMessage", when=lambda step: step.label.endswith("reply"))
        hold = faults.tracing.hold_at("job1", Boundary(COMMENT, 1, after=True))
        job = await faults.jobs.start()
        await hold.reached()
        await faults.world.restart(kill=True)
        await faults.world.until(lambda: len(job.thread.replies) > 1, "the reply to be repeated")

        findings = await faults.judge()
        for duplicate in ("3 x card", "2 x comment", "2 x file", "2 x reply"):
            assert f"job1: {duplicate}" in findings.duplicate_writes
        assert sorted(write["kind"] for write in findings.writes_without_a_receipt) == ["comment", "upload"]
        assert findings.stuck_threads  # the first copy of the card never loses its buttons
