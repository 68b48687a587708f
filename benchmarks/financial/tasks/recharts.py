"""A Recharts component, judged by rendering it and resolving each series' key against its data."""

from collections.abc import Iterator

from pydantic import BaseModel

from agent.sandboxes import Sandbox
from benchmarks.financial import workbook
from benchmarks.financial.ledger import PRODUCTS, YEAR, quarterly_margin, quarterly_revenue, sales
from benchmarks.financial.task import Task, Value, differences, inside, plain, run_inside

MARGIN = "Gross margin"
QUARTERS = ("Q1", "Q2", "Q3", "Q4")
PROMPT = f"""\
{workbook.NAME} holds a company's sales ledger. It is messy: read its Notes sheet first.

Write Chart.jsx, whose default export is a React component that takes no props and shows one Recharts 3
ComposedChart of {YEAR} by quarter.
- The x axis reads {", ".join(QUARTERS)}.
- Net revenue in dollars (not thousands) is stacked: one Bar for each product line, named after it.
- One Line, named "{MARGIN}", has a y axis of its own on the right. It is the whole company's
  (revenue - cost of sales) / revenue in percent, such as 41.3, to at least one decimal.
- It has a Legend and a Tooltip.
- The figures are in the file. It is JavaScript, not TypeScript, and imports only react and recharts, which
  are not installed here.
"""
DOLLAR, ROUNDING = 1.0, 0.051


class Part(BaseModel):
    """A visible child of the chart. `values` is what its `dataKey` finds in each row."""

    type: str
    name: str
    values: list[Value]
    stack: str | None
    y_axis: str
    right: bool


class Report(BaseModel):
    parts: list[Part]

    def of(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.type == kind]

    def values(self, kind: str, name: str) -> list[Value]:
        return next((part.values for part in self.of(kind) if plain(part.name) == plain(name)), [])


async def inspect(sandbox: Sandbox, python: str) -> Report:
    return await run_inside(sandbox, python, "recharts.py", Report, runtime=inside("recharts.js"))


def series(report: Report) -> Iterator[str]:
    for kind, wanted in {"Bar": [*PRODUCTS], "Line": [MARGIN], "Area": [], "Scatter": []}.items():
        found = [part.name for part in report.of(kind)]
        if sorted(map(plain, found)) != sorted(map(plain, wanted)):
            yield f"The {kind} series are {found}, not {wanted}."


def quarters(report: Report) -> Iterator[str]:
    found = next((axis.values for axis in report.of("XAxis")), [])
    return differences("The x axis", found, QUARTERS, QUARTERS, 0)


def revenue(report: Report) -> Iterator[str]:
    ledger = sales()
    for product in PRODUCTS:
        found = report.values("Bar", product)
        yield from differences(product, found, quarterly_revenue(ledger, product), QUARTERS, DOLLAR)


def margin(report: Report) -> Iterator[str]:
    return differences(MARGIN, report.values("Line", MARGIN), quarterly_margin(sales()), QUARTERS, ROUNDING)


def layout(report: Report) -> Iterator[str]:
    stacks = {(bar.stack, bar.y_axis) for bar in report.of("Bar")}
    if len(stacks) != 1 or any(stack is None for stack, _ in stacks):
        yield "The bars are not in one stack."
    left, right = ({a.y_axis for a in report.of("YAxis") if a.right == side} for side in (False, True))
    if any(axis not in left for _, axis in stacks):
        yield "The bars have no y axis on the left."
    if any(line.y_axis not in right - left for line in report.of("Line")):
        yield "The line has no y axis of its own on the right."
    yield from (f"There is no {kind}." for kind in ("Legend", "Tooltip") if not report.of(kind))


TASK = Task(
    "recharts",
    PROMPT,
    artifacts=("Chart.jsx",),
    packages=("quickjs-ng", "tree-sitter", "tree-sitter-javascript"),
    inspect=inspect,
    checks={check.__name__: check for check in (series, quarters, revenue, margin, layout)},
)
