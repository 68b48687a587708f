"""One model's attempt at one task: it works in one sandbox, and its artifacts are judged in another."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent import Agent, AgentError, Done, Replied, SandboxError, ToolFinished, Usage, dump_message
from agent.sandboxes import BubblewrapSandbox
from benchmarks.financial import workbook
from benchmarks.financial.ledger import SEED
from benchmarks.financial.task import Check, Task

MAX_ARTIFACT = 20 * 1024 * 1024


@dataclass(frozen=True)
class Limits:
    """For each attempt."""

    steps: int
    seconds: float
    cost_usd: float | None = None


@dataclass
class Attempt:
    """`status` is finished, halted (at a limit) or error. `seconds` leaves out setting up and judging."""

    model: str
    task: str
    folder: Path
    status: str = "error"
    error: str = ""
    steps: int = 0
    tool_errors: int = 0
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    checks: list[Check] = field(default_factory=list)

    @property
    def passed(self) -> int:
        return sum(check.passed for check in self.checks)


async def make(attempt: Attempt, task: Task[Any], limits: Limits, on_step: Callable[[], object]) -> None:
    """Fills in `attempt`. What a model left behind is judged even if its run then failed."""
    try:
        async with Agent(
            attempt.model, skills=task.skills, max_steps=limits.steps, max_cost_usd=limits.cost_usd
        ) as agent:
            await agent.upload_files({workbook.NAME: await asyncio.to_thread(workbook.build, SEED)})
            await _work(agent, attempt, task.prompt, limits.seconds, on_step)
            transcript = json.dumps([dump_message(message) for message in agent.messages], indent=1)
            await asyncio.to_thread(_keep, attempt.folder, {"transcript.json": transcript.encode()})
            await agent.stop()  # so that nothing in the background is still writing
            artifacts = await _collect(agent, task)
        await asyncio.to_thread(_keep, attempt.folder, artifacts)
        async with BubblewrapSandbox() as sandbox:
            attempt.checks = await task.judge(artifacts, sandbox)
    except Exception as error:  # whatever it was, the other attempts go on
        attempt.status, attempt.error = "error", _explain(error)
        attempt.checks = task.failed("It could not be judged.")


async def _work(
    agent: Agent, attempt: Attempt, prompt: str, seconds: float, on_step: Callable[[], object]
) -> None:
    started = time.monotonic()
    try:
        await agent.model.warm()
        started = time.monotonic()
        async with asyncio.timeout(seconds), aclosing(agent.stream(prompt)) as events:
            async for event in events:
                match event:
                    case Replied(message):
                        attempt.steps += 1
                        attempt.usage += message.usage
                        on_step()
                    case ToolFinished(_, outcome):
                        attempt.tool_errors += outcome.is_error
                    case Done(result):
                        attempt.status, attempt.error = result.status, result.reason
                        attempt.usage = result.usage
    except TimeoutError:
        attempt.status, attempt.error = "halted", f"Reached the time limit of {seconds:g} s."
    except AgentError as error:
        attempt.error = _explain(error)
    attempt.seconds = time.monotonic() - started


async def _collect(agent: Agent, task: Task[Any]) -> dict[str, bytes]:
    await agent.sandbox.start()  # a sandbox that does not wake is an error, and not a missing file
    artifacts = {}
    for name in task.artifacts:
        try:
            artifacts[name] = await agent.download_file(name, max_bytes=MAX_ARTIFACT)
        except SandboxError:
            continue
    return artifacts


def _keep(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, AgentError) else repr(error)
