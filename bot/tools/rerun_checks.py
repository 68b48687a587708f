"""`rerun_checks`: running the failed GitHub Actions jobs of the thread's branch again."""

from dataclasses import dataclass

from bot.chat.cards import Exhibit, Question
from bot.gate.mutation import Evidence
from bot.receipts import Receipt
from bot.receipts.github_record import Period, Write
from bot.tools.call import Call, Proposal
from bot.tools.feedback import checked_commit
from bot.tools.kind import GitHubKind
from bot.tools.permission import Permission
from github_ops import GitHubApp, Operation, Reads, Refused, Token, writes
from github_ops.workflow_runs import WorkflowRun, WorkflowRuns
from policies.actions import Rerun


@dataclass
class RerunChecks(GitHubKind[Rerun]):
    name, action_type, operation = "rerun_checks", Rerun, Operation.RERUN
    github: GitHubApp
    reads: Reads
    runs: WorkflowRuns
    permission: Permission

    async def propose(self, call: Call) -> Proposal | str:
        """Ask to re-run the failed GitHub Actions jobs on this thread's branch, if they look flaky."""
        repo = await self.permission.to_write(call.active, self.operation)
        branch, commit = await checked_commit(call.active, self.reads)
        runs = await self.runs.on_commit(repo, commit)
        if not (failed := [run for run in runs if run.failed]):
            if any(run.conclusion is None for run in runs):
                return f"A workflow is still running on `{branch}`. It can be re-run only once it has ended."
            return (
                f"No GitHub Actions workflow has failed on `{branch}` at {commit[:8]}. "
                "Another CI service's checks can be re-run only there."
            )
        listing = "\n".join(f"{run.workflow}: {run.conclusion}, attempt {run.attempt}" for run in failed)
        question = Question(
            "rerun",
            "Re-run the failed jobs?",
            f"re-run the failed jobs on {branch} in {repo}",
            ("Jobs that wait for them run too, such as a deployment.",),
            (("Repository", repo), ("Branch", branch), ("Commit", commit[:10])),
            (Exhibit("Workflows", listing, "workflows.txt"),),
        )
        return Proposal(
            tuple(Rerun(repo, commit, run.workflow, run.id, run.attempt) for run in failed), question
        )

    async def check(self, action: Rerun) -> None:
        if later := await self.runs.attempt(action.repo, action.run, action.attempt + 1):
            raise Refused(f"{later.started_by} has re-run {action.workflow} since the card went up.")

    async def apply(self, action: Rerun, token: Token, receipt: str) -> Evidence:
        await writes.rerun_failed_jobs(token, run=action.run)
        return _evidence(self.github, action.repo, action.run, action.attempt + 1)

    async def find(self, action: Rerun, receipt: str) -> Evidence | None:
        later = await self.runs.attempt(action.repo, action.run, action.attempt + 1)
        if later is None or later.started_by != (await self.github.identity()).login:
            return None
        return _evidence(self.github, action.repo, later.id, later.attempt)

    def report(self, action: Rerun, evidence: Evidence) -> str:
        return f"Started {action.workflow} again: {evidence['url']}"

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        if not await period.may(Operation.READ_LOGS):
            return []
        own = await WorkflowRuns(period.github).own_reruns(period.repo, since=period.since)
        return [_write(period, run) for run in own]


def _evidence(github: GitHubApp, repo: str, run: int, attempt: int) -> Evidence:
    return {
        "id": f"{run}/{attempt}",
        "url": f"{github.server_url}/{repo}/actions/runs/{run}/attempts/{attempt}",
    }


def _write(period: Period, run: WorkflowRun) -> Write:
    def asked_for_it(receipt: Receipt) -> bool:
        return (receipt.action["run"], receipt.action["attempt"] + 1) == (run.id, run.attempt)

    evidence = _evidence(period.github, period.repo, run.id, run.attempt)
    return Write(run.started_at, f"re-run {evidence['url']}", evidence, "id", asked_for_it)
