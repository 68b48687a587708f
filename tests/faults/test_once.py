"""A quick selection from the full run, `python -m tests.faults`, and the proof that its judge can fail."""

import shutil

import pytest

from policies.actions import action_types
from tests.faults.campaign import campaign
from tests.faults.jobs import Job
from tests.faults.judge import left_running
from tests.faults.later_jobs import BranchJob, ReviewJob
from tests.faults.tracing import Boundary

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")

COMMENT = "POST repo/issues/{number}/comments"
WRITES = ("chat.postMessage", "git push", "POST repo/pulls", COMMENT, "files.completeUploadExternal")


def is_write(step):
    return step.label.startswith(WRITES)


@pytest.mark.thorough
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
        assert ":warning:" not in unheard.thread.cards[0].content.partition("*Approved*")[2]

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


def test_the_fault_runs_jobs_make_every_kind_of_mutation_but_those_named_here():
    made = {kind for job in (Job, ReviewJob, BranchJob) for kind in job.expected} | {
        "commit",
        "bash",
        "upload",
    }
    assert set(action_types()) - made - {"bookmark"} == {"mcp", "network", "sandbox", "share", "unshare"}


@pytest.mark.thorough
@pytest.mark.timeout(600)
@pytest.mark.parametrize("sort", [ReviewJob, BranchJob])
async def test_each_later_kind_of_write_happens_once_if_the_bot_is_killed_just_after_it(forks, sort):
    async with campaign(forks, sort=sort) as faults:
        name = faults.jobs.next_name()
        holds = [faults.tracing.hold_at(name, Boundary(label, 1, after=True)) for label in sort.aimed_at]
        await faults.jobs.start(name)
        for hold in holds:
            await hold.reached(timeout=120)
            await faults.world.kill()
            hold.discard()
            await faults.world.start()
        await faults.finish()

        findings = await faults.judge()
        assert not findings, str(findings)
