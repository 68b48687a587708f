"""A financial model, judged by recalculating it with the true inputs and with two other sets."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

from pydantic import BaseModel, Field

from agent.sandboxes import Sandbox
from benchmarks.financial import workbook
from benchmarks.financial.forecast import (
    ASSUMPTIONS,
    DEBT,
    FROM_LEDGER,
    OPERATING,
    RATIOS,
    ROWS,
    SCENARIOS,
    TESTS,
    YEARS,
    Inputs,
    first_breach,
    input_sets,
    project,
)
from benchmarks.financial.ledger import YEAR, sales
from benchmarks.financial.task import Task, Value, differences, plain, run_inside

PROMPT = f"""\
{workbook.NAME} holds a company's sales ledger and planning assumptions. It is messy: read its Notes first.

Build model.xlsx, a forecast for {YEARS[0]} to {YEARS[-1]} with live formulas and stored results. A lender
will change its inputs, and everything must follow. Use these names exactly, once each, with labels in
column A. You may add other rows and sheets. Money is in dollars, 5% is 0.05, and nothing is rounded.

Sheet Inputs has values in column B: "{FROM_LEDGER[0]}" and "{FROM_LEDGER[1]}" from the ledger, and each
agreed assumption under the label that it has now.

Sheets {", ".join(SCENARIOS)} each have the five years in columns B to F, and these rows:
- Revenue: last year's, grown by the scenario's growth.
- EBITDA: revenue times gross margin, less operating expenses. The margin is that of {YEAR} plus the
  scenario's margin change, the same in every year. Expenses grow from {YEAR} by expense inflation.
- Interest: on the year's opening debt.
- Tax: on EBITDA less depreciation and interest. It is never negative, and losses are not carried forward.
- CFADS: EBITDA less tax, capex and the increase in working capital. Depreciation, capex and working capital
  are shares of the same year's revenue, in {YEAR} too.
- Scheduled repayment: the annual repayment, or the opening debt if that is less.
- Cash sweep: the sweep share of any CFADS left after interest and the scheduled repayment, at most the debt
  that remains. It also repays debt.
- Closing debt
- Closing cash: opening cash plus CFADS, less interest and both repayments. It may be negative.
- Leverage: closing debt over EBITDA.
- DSCR: CFADS over the sum of interest and the scheduled repayment.
- Leverage test: BREACH if leverage is above the maximum, else OK.
- DSCR test: BREACH if DSCR is below the minimum, else OK.
Show interest, tax and repayments as positive amounts.

Sheet Summary has a row for each scenario, labelled with its name. Column B is the first year in which either
test is breached, or the word None.
"""
DOLLAR, RATIO, EXACT = 1.0, 0.001, 1e-6

Sheets = dict[str, dict[str, list[Value]]]  # sheet -> label -> columns B to F; all names are `plain`


class Report(BaseModel):
    delivered: Sheets  # recalculated as it came
    trials: list[Sheets] = Field(min_length=3, max_length=3)  # recalculated with each of `input_sets`
    formulas: Sheets  # a formula's text, or nothing
    faults: list[str]


async def inspect(sandbox: Sandbox, python: str) -> Report:
    recalculate = files("agent.skills") / "builtin/xlsx/recalculate.py"
    await sandbox.upload(f"{sandbox.tmpdir}/recalculate.py", recalculate.read_bytes())
    sheets = ["Inputs", *SCENARIOS, "Summary"]
    return await run_inside(sandbox, python, "model.py", Report, sheets=sheets, trials=input_sets(sales()))


def recalculates(report: Report) -> Iterable[str]:
    return report.faults


def ledger_totals(report: Report) -> Iterator[str]:
    return _wrong_inputs(report, FROM_LEDGER, DOLLAR)


def assumptions(report: Report) -> Iterator[str]:
    return _wrong_inputs(report, [*ASSUMPTIONS], EXACT)


def operations(report: Report) -> Iterator[str]:
    return _wrong_rows(report.trials[0], input_sets(sales())[0], OPERATING)


def debt_schedule(report: Report) -> Iterator[str]:
    return _wrong_rows(report.trials[0], input_sets(sales())[0], DEBT)


def covenants(report: Report) -> Iterator[str]:
    given = input_sets(sales())[0]
    yield from _wrong_rows(report.trials[0], given, (*RATIOS, *TESTS))
    yield from _wrong_summary(report.trials[0], given)


def formulas(report: Report) -> Iterator[str]:
    wanted = [(scenario, label, len(YEARS)) for scenario in SCENARIOS for label in ROWS]
    for sheet, label, width in [*wanted, *(("Summary", scenario, 1) for scenario in SCENARIOS)]:
        if sum(map(bool, _row(report.formulas, sheet, label)[:width])) < width:
            yield f"{sheet}: {label} is not all formulas."


def responds(report: Report) -> Iterator[str]:
    for sheets, given in list(zip(report.trials, input_sets(sales()), strict=True))[1:]:
        for fault in (*_wrong_rows(sheets, given, ROWS), *_wrong_summary(sheets, given)):
            yield f"With other inputs, {fault}"


def _row(sheets: Sheets, sheet: str, label: str) -> list[Value]:
    return sheets.get(plain(sheet), {}).get(plain(label), [])


def _wrong_inputs(report: Report, labels: Sequence[str], tolerance: float) -> Iterator[str]:
    given = input_sets(sales())[0]
    for label in labels:
        found = _row(report.delivered, "Inputs", label)[:1]
        yield from differences(f"Inputs: {label}", found, [given[label]], ["column B"], tolerance)


def _wrong_rows(sheets: Sheets, given: Inputs, labels: Sequence[str]) -> Iterator[str]:
    for scenario in SCENARIOS:
        right = project(given, scenario)
        for label in labels:
            found, tolerance = _row(sheets, scenario, label), RATIO if label in RATIOS else DOLLAR
            yield from differences(f"{scenario}: {label}", found, right[label], YEARS, tolerance)


def _wrong_summary(sheets: Sheets, given: Inputs) -> Iterator[str]:
    for scenario in SCENARIOS:
        found, right = _row(sheets, "Summary", scenario)[:1], first_breach(project(given, scenario))
        yield from differences(f"Summary: {scenario}", found, [right], ["first breach"], EXACT)


CHECKS = (recalculates, ledger_totals, assumptions, operations, debt_schedule, covenants, formulas, responds)
TASK = Task(
    "model",
    PROMPT,
    artifacts=("model.xlsx",),
    packages=("openpyxl", "formualizer"),
    inspect=inspect,
    checks={check.__name__: check for check in CHECKS},
    skills=("xlsx",),
)
