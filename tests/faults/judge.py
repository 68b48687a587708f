"""The verdict, from what Slack and GitHub saw, the exported receipts, and the watchdog's warning."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bot.demo.standins.clock import until
from tests.end_to_end.guards import of_thread
from tests.faults.jobs import LINE
from tests.world import ledgers


@dataclass
class Findings:
    duplicate_writes: list = field(default_factory=list)
    writes_without_a_receipt: list = field(default_factory=list)
    lost_requests: list = field(default_factory=list)
    stuck_threads: list = field(default_factory=list)
    faults_in_the_receipts: list = field(default_factory=list)

    def __bool__(self):
        return any(vars(self).values())

    def extend(self, other):
        for name, items in vars(other).items():
            getattr(self, name).extend(items)

    def __str__(self):
        return "\n".join(
            f"{name.replace('_', ' '):<28}{len(items)}" + "".join(f"\n    {item}" for item in items)
            for name, items in vars(self).items()
        )


async def judge(world, jobs):
    found, entries = Findings(), await world.receipts()
    for job in jobs:
        seen = await _effects(world, job) + _in_the_database(entries, job)
        found.duplicate_writes += [
            f"{job.name}: {times} x {what}"
            for what, times in seen.items()
            if times > job.expected.get(what, 1)
        ]
        missing = [what for what, most in job.expected.items() if seen[what] < most]
        if not job.over:
            found.stuck_threads.append(f"{job.name}: {job.thread.messages[1:]}")
        if missing or not job.finished:
            found.lost_requests.append(f"{job.name}: lacks {missing}; {job.thread.replies}")
    if len(world.workers) == 1 and "jobs are overdue" in world.log:
        found.stuck_threads.append("a job did not start until the watchdog found it overdue")
    differences = ledgers.compare(world.github, world.slack, entries)
    found.writes_without_a_receipt = differences.writes_without_receipt
    found.faults_in_the_receipts = [
        *(f"no write for {claim}" for claim in differences.receipts_without_write),
        *_unfinished(entries),
    ]
    if [entry["seq"] for entry in entries] != list(range(1, len(entries) + 1)):
        found.faults_in_the_receipts.append("the chain has a gap")
    if (verified := await world.sayso("audit", "verify")).returncode:
        found.faults_in_the_receipts.append(verified.stdout + verified.stderr)
    return found


async def _effects(world, job):
    seen = Counter(write.kind for write in world.github.writes if write.repo == f"acme/{job.name}")
    seen["file"] = len(job.thread.files)
    for pull in job.repo.pulls[:1] if "command" in job.expected else ():
        seen["command"] = (await job.repo.read(f"{job.name}.txt", pull.head)).count(LINE)
    for message in job.thread.messages:
        if message.kind:
            seen[f"message {message.metadata['event_payload']['key']}"] += 1
    for kind in ("card", "reply", "progress"):
        seen[kind] = len(job.thread.posts(kind))
    return seen


def _in_the_database(entries, job):
    """The mutations that no stand-in sees."""
    return Counter(
        entry["kind"]
        for entry in of_thread(entries, job.thread)
        if entry.get("kind") in ("environment", "restore_files") and entry.get("status") == "succeeded"
    )


def _unfinished(entries):
    """Everything in the job can be looked up, so each approved action must have one outcome: success.

    An attestation does not wait for GitHub. It is tried again under a new receipt, so its writes are counted.
    """
    outcomes = {entry["receipt"]: [] for entry in entries if entry.get("status") == "approved"}
    for entry in entries:
        if entry["type"] == "outcome":
            is_retried = entry["kind"] == "attestation"
            outcomes.setdefault(entry["receipt"], []).append("succeeded" if is_retried else entry["status"])
    return [
        f"{receipt} has the outcomes {seen}" for receipt, seen in outcomes.items() if seen != ["succeeded"]
    ]


async def left_running(world):
    """The world's processes that do not end within a few seconds."""
    with suppress(TimeoutError):
        await until(lambda: not processes_of(world), timeout=15)
    return processes_of(world)


def processes_of(world):
    """The ids of the live processes that name the world's folder, or have a part of it mounted."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(
                world.folder.name.encode() in (process / f).read_bytes() for f in ("cmdline", "mountinfo")
            ):
                found.append(int(process.name))
    return found


def spare_folders(worker):
    """The sandbox folders beyond one for each thread."""
    names = [folder.name for folder in (worker.home / "workspaces").glob("*")]
    threads = Counter(name.rpartition("-")[0] for name in names)
    return [name for name in names if name.count("-") != 2 or threads[name.rpartition("-")[0]] > 1]
