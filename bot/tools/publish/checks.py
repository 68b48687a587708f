"""Running the checks on a proposed commit, in a new sandbox: the thread's own is no evidence."""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from agent.errors import SandboxError, SandboxLost, ToolError
from agent.sandboxes import Sandbox
from bot.chat.markup import clip, inline_code
from bot.store import blobs
from bot.tools.active import ActiveRun
from bot.tools.call import NEEDS, Call
from bot.tools.publish.proof import CheckReport, CheckResult
from bot.workspace.checkout import Checkpoint, ProposedCommit, Unpublishable
from bot.workspace.fresh import fresh_sandbox
from policies import Allow, decide_command
from policies.file_kinds import file_kind

MAX_CHOSEN = 10
MAX_COMMAND = 300  # characters in a check that the model chooses
MAX_LOG = 200_000  # bytes; past that a log keeps its head and tail
SENT_BACK_AT_MOST = 2
_CHOSEN = "checks/chosen"
_FAILURES = f"{NEEDS}failed-checks"  # by call; like all needs, it goes when the run ends
_RESULTS = TypeAdapter(tuple[CheckResult, ...])
NOT_ISOLATED = "This sandbox is not isolated, so Sayso runs no code in it unasked."


class _CannotRun(Exception):
    """The message is for the card."""


async def choose(active: ActiveRun, commands: Sequence[str]) -> None:
    """The model's checks last for the thread, so leaving them out later hides no failure."""
    commands = [command.strip() for command in commands if command.strip()]
    if not commands or (await active.workspace.environment.recipe()).checks:
        return
    if len(commands) > MAX_CHOSEN or max(map(len, commands)) > MAX_COMMAND:
        raise ToolError(f"Give at most {MAX_CHOSEN} checks, each of at most {MAX_COMMAND} characters.")
    # The sandbox that runs them is thrown away, so even under `strict` ordinary work needs no card there.
    rules, workdir = replace(active.policy.rules(), preset="balanced"), active.workspace.box.sandbox.workdir
    for command in commands:
        verdict = await asyncio.to_thread(decide_command, command, workspace=workdir, rules=rules)
        reasons = () if isinstance(verdict, Allow) else verdict.reasons
        if objection := next((reason for reason in reasons if reason.rule != "unknown-program"), None):
            raise ToolError(
                f"Checks run unasked and with no network, so `{command}` cannot be one. {objection.sentence}"
            )
    async with active.change() as change:
        await blobs.put(change.session, change.thread.id, _CHOSEN, json.dumps(commands).encode())


async def run_checks(active: ActiveRun, proposal: ProposedCommit) -> CheckReport:
    recipe = await active.workspace.environment.recipe()
    commands = recipe.checks or tuple(json.loads(await _stored(active, _CHOSEN) or "[]"))
    if not commands:
        return CheckReport()
    runner = _Runner(active, proposal, commands, recipe.digest)
    try:
        report = CheckReport(await runner.on_commit(), by_model=not recipe.checks)
    except _CannotRun as why:
        return CheckReport(not_run=str(why))
    failed_before = (command for each in (await _failures(active)).values() for command in each)
    report = replace(report, dropped=tuple(dict.fromkeys(c for c in failed_before if c not in commands)))
    if report.passed and (without := await runner.without_the_fix()):
        report = replace(report, without_fix="pass" if all(each.passed for each in without) else "fail")
    return report


async def send_back(call: Call, report: CheckReport) -> None:
    """Raises the failure for the model to mend, unless it has had its tries in this run."""
    active = call.active
    failures = await _failures(active)
    if not report.failed or len(failures.keys() - {call.key}) >= SENT_BACK_AT_MOST:
        return
    first = report.failed[0]
    async with active.change() as change:
        if call.key not in failures:
            what = f"{inline_code(clip(first.command, 200))} failed on the proposed commit ({first.outcome})"
            active.outbox.say(change, f":x: {what}, so I have given the model its log.")
        failures[call.key] = [result.command for result in report.failed]
        await blobs.put(change.session, change.thread.id, _FAILURES, json.dumps(failures).encode())
    raise ToolError(
        "Not published: checks failed on the commit. They ran in a fresh sandbox, which has none of your "
        "ignored files, installed packages or running processes. Mend the cause without weakening a test, "
        f"then publish again.\n\n{report.for_model()}"
    )


def require_pass(active: ActiveRun, report: CheckReport) -> None:
    if not active.repo_policy.require_checks or report.passed:
        return
    if report.failed:
        why = f"`{clip(report.failed[0].command, 200)}` failed ({report.failed[0].outcome})."
    else:
        why = report.not_run or "It has no checks: set `checks` in sayso.toml, or name some when publishing."
    raise Unpublishable(f"Nothing was published, because this repository requires passing checks. {why}")


@dataclass(frozen=True)
class _Runner:
    active: ActiveRun
    proposal: ProposedCommit
    commands: tuple[str, ...]
    recipe: str

    async def on_commit(self) -> tuple[CheckResult, ...]:
        self.active.reporter.status("Running the checks in a fresh sandbox…")
        return await self._on(self.proposal.plan.tree)

    async def without_the_fix(self) -> tuple[CheckResult, ...]:
        """The checks on the code as it was, with only the tests changed. Empty where that shows nothing."""
        plan, files = self.proposal.plan, self.proposal.changes.files
        kinds = {file_kind(file.path) for file in files}
        has_new_tests = any(file.added and file_kind(file.path) == "test" for file in files)
        if (
            not has_new_tests
            or "source" not in kinds
            or any(each.from_base for each in self.proposal.commits)
        ):
            return ()
        staging = await self.active.workspace.checkout().stage(plan, self.proposal.bundle)
        before = plan.old if plan.old and plan.needs_push else plan.base_commit
        fix = [each for each in await staging.entries(plan.tree, before) if file_kind(each.path) == "source"]
        self.active.reporter.status("Running the new tests without the fix…")
        try:
            return await self._on(await staging.with_entries(plan.tree, fix))
        except _CannotRun:
            return ()

    async def _on(self, tree: str) -> tuple[CheckResult, ...]:
        """A pass is kept for the thread. A failure lasts only for this run, so asking again retries."""
        active = self.active
        name = "checks/" + hashlib.sha256(json.dumps([tree, self.recipe, self.commands]).encode()).hexdigest()
        if known := await _stored(active, name) or await _stored(active, NEEDS + name):
            return _RESULTS.validate_json(known)
        results = await self._run(tree)
        async with active.change() as change:
            name = name if all(result.passed for result in results) else NEEDS + name
            await blobs.put(change.session, change.thread.id, name, _RESULTS.dump_json(results))
        return results

    async def _run(self, tree: str) -> tuple[CheckResult, ...]:
        active, plan = self.active, self.proposal.plan
        if active.workspace.pool.backend == "host":
            raise _CannotRun(NOT_ISOLATED)
        stored = (await active.workspace.stored()).lineage
        edited = Checkpoint(replace(stored, tree=tree), self.proposal.bundle)
        committed = replace(edited.lineage, parents=(plan.new,), baseline=plan.tree)
        try:
            async with fresh_sandbox(active.workspace, edited, active.interrupt) as fresh:
                if not fresh.sandbox.contained:
                    raise _CannotRun(NOT_ISOLATED)
                # With HEAD at the commit, a check such as `git diff --exit-code` sees what it would in CI.
                await active.workspace.checkout().align(fresh.sandbox, replace(edited, lineage=committed))
                preface = f"[{fresh.problem}]\n" if fresh.problem else ""
                return tuple(
                    [await self._check(fresh.sandbox, each, tree, preface) for each in self.commands]
                )
        except SandboxError as error:
            raise _CannotRun(f"Their sandbox failed: {error}") from error

    async def _check(self, sandbox: Sandbox, command: str, tree: str, preface: str) -> CheckResult:
        active = self.active
        timeout = active.policy.limits.command_timeout.total_seconds()
        try:
            async with active.interrupt.during(repeatable=True):
                done = await sandbox.exec(
                    f"exec 2>&1; set -eo pipefail\n{command}", timeout=timeout, max_output=MAX_LOG
                )
            code, timed_out, output = done.exit_code, done.timed_out, done.stdout + done.stderr
        except SandboxLost:  # the code under test may have ended it, which must not count as "not run"
            code, timed_out, output = -1, False, b"[The sandbox died while this ran.]"
        text = preface + output.decode(errors="replace")
        log = await asyncio.to_thread(active.mask, text + (f"\n[Stopped after {timeout:g} s.]" * timed_out))
        digest = hashlib.sha256(log.encode()).hexdigest()
        return CheckResult(active.mask(command), code or -timed_out, timed_out, tree, log, digest)


async def _failures(active: ActiveRun) -> dict[str, list[str]]:
    return dict(json.loads(await _stored(active, _FAILURES) or "{}"))


async def _stored(active: ActiveRun, name: str) -> bytes | None:
    async with active.claim.read() as session:
        return await blobs.get(session, active.thread.id, name)
