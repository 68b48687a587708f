"""A matplotlib chart, judged by running its script and reading the lines off the figure."""

import asyncio
from calendar import month_abbr
from collections.abc import Iterator

from pydantic import BaseModel

from agent.sandboxes import Sandbox
from benchmarks.financial import workbook
from benchmarks.financial.ledger import OTHER_SEED, REGIONS, SEED, YEAR, monthly_revenue, sales
from benchmarks.financial.task import Task, differences, plain, run_inside

PROMPT = f"""\
{workbook.NAME} holds a company's sales ledger. It is messy: read its Notes sheet first.

Write chart.py, which reads that workbook and saves chart.png with matplotlib, and run it.
- Plot monthly net revenue for {YEAR}, January to December, in dollars (not thousands).
- Draw one line for each region and no others, on one pair of axes.
- Give it a title, a label on each axis, and a legend of the regions' names.
- chart.py is one file, and imports only the standard library, openpyxl, numpy and matplotlib. It draws the
  same picture each time. It will also be run on another export with the same layout and other figures.
"""
DOLLAR = 1.0


class Line(BaseModel):
    names: list[str]  # of the legend's entries that look like it
    x: list[float | None]
    y: list[float | None]
    in_view: bool


class Figure(BaseModel):
    error: str = ""
    lines: list[Line] = []
    labels: dict[str, str] = {}


class Report(BaseModel):
    given: Figure
    other: Figure
    picture_fault: str


async def inspect(sandbox: Sandbox, python: str) -> Report:
    exports = {"given": f"{sandbox.tmpdir}/given.xlsx", "other": f"{sandbox.tmpdir}/other.xlsx"}
    for path, seed in zip(exports.values(), (SEED, OTHER_SEED), strict=True):
        await sandbox.upload(path, await asyncio.to_thread(workbook.build, seed))
    return await run_inside(sandbox, python, "chart.py", Report, workbook=workbook.NAME, **exports)


def picture(report: Report) -> Iterator[str]:
    if report.picture_fault:
        yield report.picture_fault


def lines(report: Report) -> Iterator[str]:
    drawn = report.given.lines
    if sorted([*map(plain, line.names)] for line in drawn) != sorted([plain(name)] for name in REGIONS):
        yield f"The legend calls the lines {[line.names for line in drawn]}, not one for each region."
    for line in drawn:
        if not line.in_view:
            yield f"The line {line.names} runs off the chart."
        if line.x != sorted({x for x in line.x if x is not None}):
            yield f"The line {line.names} does not run from left to right."


def values(report: Report) -> Iterator[str]:
    return _wrong_values(report.given, SEED)


def other_export(report: Report) -> Iterator[str]:
    return _wrong_values(report.other, OTHER_SEED)


def labels(report: Report) -> Iterator[str]:
    for name in ("title", "x label", "y label"):
        if not report.given.labels.get(name, "").strip():
            yield f"The chart has no {name}."


def _wrong_values(figure: Figure, seed: int) -> Iterator[str]:
    if figure.error:
        yield figure.error
        return
    ledger = sales(seed)
    for region in REGIONS:
        named = (line.y for line in figure.lines if plain(region) in map(plain, line.names))
        yield from differences(
            region, next(named, []), monthly_revenue(ledger, region), month_abbr[1:], DOLLAR
        )


TASK = Task(
    "chart",
    PROMPT,
    artifacts=("chart.py", "chart.png"),
    packages=("openpyxl", "matplotlib"),
    inspect=inspect,
    checks={check.__name__: check for check in (picture, lines, values, other_export, labels)},
)
