"""What to run and where to put it, from the command line and the environment."""

import argparse
import math
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agent.models.suggested import ANTHROPIC_MODEL, OPENAI_MODEL
from benchmarks.financial.attempt import Limits
from benchmarks.financial.task import Task
from benchmarks.financial.tasks import TASKS

VARIABLES = """\
variables:
  BENCHMARK_MODELS        models to compare, such as openai/gpt-6.1-sol,anthropic/claude-sonnet-5-5
  BENCHMARK_RUN_DIR       where results go (benchmark-runs)
  BENCHMARK_DB_PATH       the SQLite file (results.sqlite3 in that folder)
  BENCHMARK_ARTIFACT_DIR  what the models made (artifacts in that folder)
"""


@dataclass(frozen=True)
class Settings:
    run: str
    models: tuple[str, ...]
    tasks: tuple[Task[Any], ...]
    limits: Limits
    jobs: int
    database: Path
    artifacts: Path  # this run's own folder

    def folder(self, model: str, task: str) -> Path:
        """Numbered, since two models' names may differ only in what a folder's name cannot hold."""
        name = re.sub(r"[^\w.-]+", "-", model)[:100]
        return self.artifacts / f"{self.models.index(model) + 1}-{name}" / task


def read_settings(arguments: Sequence[str], env: Mapping[str, str]) -> Settings:
    """Exits with 2 and says why if they are wrong."""
    parser = argparse.ArgumentParser(
        "python -m benchmarks.financial",
        description="Runs three finance tasks against each model, and compares the results.",
        epilog=VARIABLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--task", action="append", choices=[task.name for task in TASKS], help="only this one; may repeat")
    add("--max-steps", type=_positive(int), default=30, metavar="N", help="for each attempt (30)")
    add("--timeout", type=_positive(float), default=900, metavar="SECONDS", help="for each attempt (900)")
    add("--max-cost", type=_positive(float), metavar="DOLLARS", help="for each attempt (no limit)")
    add("--jobs", type=_positive(int), default=1, metavar="N", help="attempts at a time (1)")
    given = parser.parse_args(arguments)
    models = tuple(dict.fromkeys(env.get("BENCHMARK_MODELS", "").replace(",", " ").split()))
    if not models:
        parser.error(
            f"BENCHMARK_MODELS names no model. Set it to a list such as {OPENAI_MODEL},{ANTHROPIC_MODEL}."
        )

    def path(variable: str, default: Path) -> Path:
        return Path(env.get(variable, "").strip() or default).expanduser().absolute()

    run = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    home = path("BENCHMARK_RUN_DIR", Path("benchmark-runs"))
    return Settings(
        run,
        models,
        tuple(task for task in TASKS if not given.task or task.name in given.task),
        Limits(given.max_steps, given.timeout, given.max_cost),
        given.jobs,
        path("BENCHMARK_DB_PATH", home / "results.sqlite3"),
        path("BENCHMARK_ARTIFACT_DIR", home / "artifacts") / run,
    )


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
        return value

    return number
