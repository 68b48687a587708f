"""What a task is, and how its artifacts are judged.

A program from `inside` opens the artifacts in a sandbox and reports what they hold. The comparison with the
expected values happens here, so that those never enter a sandbox.
"""

import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from agent.sandboxes import Sandbox

Report = TypeVar("Report", bound=BaseModel)
Value = float | str | None

INSPECTION_TIMEOUT = 180.0
MAX_REPORT = 2_000_000
FAULTS_SHOWN = 3


class Unusable(Exception):
    """The artifact could not be opened or run, so it fails every check."""


@dataclass(frozen=True)
class Check:
    name: str
    fault: str = ""

    @property
    def passed(self) -> bool:
        return not self.fault


@dataclass(frozen=True)
class Task(Generic[Report]):
    """`inspect` needs the first of `artifacts`, and `packages`. Each check yields its faults."""

    name: str
    prompt: str
    artifacts: tuple[str, ...]
    packages: tuple[str, ...]
    inspect: Callable[[Sandbox, str], Awaitable[Report]]
    checks: Mapping[str, Callable[[Report], Iterable[str]]]
    skills: tuple[str, ...] = ()

    async def judge(self, artifacts: Mapping[str, bytes], sandbox: Sandbox) -> list[Check]:
        """`sandbox` is started and empty, and the model has never been in it."""
        if self.artifacts[0] not in artifacts:
            return self.failed(f"{self.artifacts[0]} is missing, or too large.")
        for name, data in artifacts.items():
            await sandbox.upload(name, data)
        try:
            report = await self.inspect(sandbox, await sandbox.python_command(self.packages))
        except Unusable as error:
            return self.failed(str(error))
        return [
            Check(name, " ".join(fault[:300] for fault in islice(faults(report), FAULTS_SHOWN)))
            for name, faults in self.checks.items()
        ]

    def failed(self, fault: str) -> list[Check]:
        return [Check(name, fault) for name in self.checks]


def inside(name: str) -> str:
    return (files("benchmarks.financial") / "inside" / name).read_text("utf-8")


async def run_inside(
    sandbox: Sandbox, python: str, program: str, shape: type[Report], **arguments: object
) -> Report:
    """Runs a program from `inside`. Its report is checked, since a model's code may have written it."""
    path = f"{sandbox.tmpdir}/inspect_{program}"
    await sandbox.upload(path, inside(program).encode())
    result = await sandbox.exec(
        f"{python} {path} 3>&1 >/dev/null",  # the report has a stream of its own, apart from any print
        env={"MPLBACKEND": "Agg", "OPENBLAS_NUM_THREADS": "1"},
        stdin=json.dumps(arguments).encode(),
        timeout=INSPECTION_TIMEOUT,
        max_output=MAX_REPORT,
    )
    if result.timed_out:
        raise Unusable(f"It was still running after {INSPECTION_TIMEOUT:g} s.")
    if result.exit_code:
        said = result.stderr.decode(errors="replace").strip().splitlines()
        raise Unusable(said[-1][:300] if said else f"It ended with exit code {result.exit_code}.")
    try:
        return shape.model_validate_json(result.stdout)
    except ValidationError as error:
        raise Unusable(f"Its contents could not be read: {error.errors()[0]['msg']}.") from None


def differences(
    what: str, found: Sequence[Value], expected: Sequence[Value], places: Sequence[object], tolerance: float
) -> Iterator[str]:
    """The first place where two series differ. Words match in any case."""
    if len(found) != len(expected):
        yield f"{what} has {len(found)} values, not {len(expected)}."
        return
    for place, value, right in zip(places, found, expected, strict=True):
        if not same(value, right, tolerance):
            yield f"{what}, {place}: {_shown(value)}, not {_shown(right)}."
            return


def same(value: Value, right: Value, tolerance: float) -> bool:
    if value is None or right is None or isinstance(right, str):
        return plain(value) == plain(right) and (value is None) == (right is None)
    try:
        return abs(float(value) - right) <= tolerance
    except ValueError:
        return False


def plain(label: object) -> str:
    return " ".join(str(label).split()).casefold()


def _shown(value: Value) -> str:
    return "nothing" if value is None else repr(value) if isinstance(value, str) else f"{value:.10g}"
