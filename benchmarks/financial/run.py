"""Every task against every model."""

import asyncio
import os
import sqlite3
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from agent import SandboxError
from agent.sandboxes import BubblewrapSandbox
from benchmarks.financial.attempt import Attempt, make
from benchmarks.financial.display import comparison, literal, outcome
from benchmarks.financial.results import Results
from benchmarks.financial.settings import Settings, read_settings
from benchmarks.financial.task import Task


class CannotStart(Exception):
    """Found before any model is called."""


def main(arguments: Sequence[str]) -> int:
    """0 if every attempt ran, whatever it scored; 1 if one had an error; 2 if none could start."""
    settings, console = read_settings(arguments, os.environ), Console(highlight=False)
    attempts: list[Attempt] = []
    try:
        asyncio.run(_run(settings, console, attempts))
        code = int(any(attempt.status == "error" for attempt in attempts))
    except CannotStart as error:
        Console(stderr=True).print(str(error), markup=False, highlight=False, soft_wrap=True)
        return 2
    except KeyboardInterrupt:
        console.print("Interrupted. The attempts that ended are kept.")
        code = 130
    console.print()
    console.print(comparison(attempts, [task.name for task in settings.tasks]))
    for line in ("", f"Run {settings.run} in {settings.database}", f"Artifacts in {settings.artifacts}"):
        console.print(literal(line), soft_wrap=True)
    return code


async def _run(settings: Settings, console: Console, attempts: list[Attempt]) -> None:
    await _check_judging(settings.tasks)
    results = await asyncio.to_thread(_open_results, settings)
    turn, total = asyncio.Semaphore(settings.jobs), len(settings.models) * len(settings.tasks)
    doing = TextColumn("{task.description}, step {task.completed:.0f}", markup=False)
    progress = Progress(SpinnerColumn(), doing, TimeElapsedColumn(), console=console, transient=True)

    async def one(model: str, task: Task[Any]) -> None:
        attempt = Attempt(model, task.name, settings.folder(model, task.name))
        async with turn:
            row = progress.add_task(f"{model}, {task.name}", total=None)
            await make(attempt, task, settings.limits, lambda: progress.advance(row))
            progress.remove_task(row)
        await asyncio.to_thread(results.add, attempt)
        attempts.append(attempt)
        console.print(literal(f"[{len(attempts)}/{total}] ") + outcome(attempt), soft_wrap=True)

    with progress:
        async with asyncio.TaskGroup() as group:
            for model in settings.models:
                for task in settings.tasks:
                    group.create_task(one(model, task))
    await asyncio.to_thread(results.finish)


async def _check_judging(tasks: Sequence[Task[Any]]) -> None:
    try:
        for package in (package for task in tasks for package in task.packages):
            metadata.distribution(package)
        async with BubblewrapSandbox():
            pass
    except metadata.PackageNotFoundError as error:
        raise CannotStart(f"Judging needs the package {error.name}. Run scripts/setup.") from error
    except SandboxError as error:
        raise CannotStart(str(error)) from error


def _open_results(settings: Settings) -> Results:
    try:
        settings.artifacts.mkdir(parents=True)
    except OSError as error:
        raise CannotStart(
            f"Cannot make {settings.artifacts}: {error.strerror}. "
            "Set BENCHMARK_RUN_DIR or BENCHMARK_ARTIFACT_DIR to a folder that you can write to."
        ) from error
    try:
        return Results(settings.database, settings.run, settings.limits)
    except (OSError, sqlite3.Error) as error:
        settings.artifacts.rmdir()
        raise CannotStart(
            f"Cannot keep results in {settings.database}: {error}. Set BENCHMARK_DB_PATH to another file."
        ) from error
