"""The financial model's right answers, in plain arithmetic that shares nothing with a spreadsheet."""

from collections.abc import Mapping, Sequence

from benchmarks.financial.ledger import YEAR, Sale, cost, revenue

Inputs = Mapping[str, float]
Rows = dict[str, list[float | str]]

YEARS = tuple(range(YEAR + 1, YEAR + 6))
SCENARIOS = ("Base", "Upside", "Downside")
FROM_LEDGER = (f"{YEAR} revenue", f"{YEAR} cost of sales")
OPERATING = ("Revenue", "EBITDA", "Tax", "CFADS")
DEBT = ("Interest", "Scheduled repayment", "Cash sweep", "Closing debt", "Closing cash")
RATIOS = ("Leverage", "DSCR")
TESTS = ("Leverage test", "DSCR test")
ROWS = (*OPERATING, *DEBT, *RATIOS, *TESTS)

# Each input: as the workbook gives it, and two other values that the finished model is tried with.
ASSUMPTIONS = {
    f"{YEAR} operating expenses": (3_200_000, 3_350_000, 2_900_000),
    "Expense inflation": (0.03, 0.035, 0.02),
    "Depreciation share": (0.035, 0.05, 0.03),
    "Capex share": (0.03, 0.034, 0.025),
    "Working capital share": (0.12, 0.15, 0.1),
    "Tax rate": (0.25, 0.3, 0.21),
    "Opening cash": (600_000, 450_000, 900_000),
    "Opening debt": (6_000_000, 7_000_000, 3_900_000),
    "Interest rate": (0.075, 0.09, 0.06),
    "Annual repayment": (500_000, 620_000, 400_000),
    "Sweep share": (0.5, 0.7, 0.3),
    "Maximum leverage": (3.5, 4.5, 1.3),
    "Minimum DSCR": (1.2, 1.0, 1.9),
    "Base growth": (0.05, 0.04, 0.045),
    "Base margin change": (0.0, -0.005, 0.004),
    "Upside growth": (0.08, 0.07, 0.06),
    "Upside margin change": (0.01, 0.015, 0.005),
    "Downside growth": (-0.01, -0.015, 0.01),
    "Downside margin change": (-0.015, -0.02, -0.01),
}


def input_sets(ledger: Sequence[Sale]) -> list[Inputs]:
    """The true inputs, then a harder and an easier set in which every one of them differs."""
    scales = [(1.0, 1.0), (1.01, 1.02), (0.98, 0.97)]
    return [
        {FROM_LEDGER[0]: revenue(ledger) * up, FROM_LEDGER[1]: cost(ledger) * costlier}
        | {label: float(values[index]) for label, values in ASSUMPTIONS.items()}
        for index, (up, costlier) in enumerate(scales)
    ]


def project(given: Inputs, scenario: str) -> Rows:
    sales, expenses = given[FROM_LEDGER[0]], given[f"{YEAR} operating expenses"]
    margin = 1 - given[FROM_LEDGER[1]] / sales + given[f"{scenario} margin change"]
    debt, cash = given["Opening debt"], given["Opening cash"]
    rows: Rows = {label: [] for label in ROWS}
    for _ in YEARS:
        growth = sales * given[f"{scenario} growth"]
        sales += growth
        expenses *= 1 + given["Expense inflation"]
        ebitda = sales * margin - expenses
        interest = debt * given["Interest rate"]
        tax = max(0, ebitda - sales * given["Depreciation share"] - interest) * given["Tax rate"]
        cfads = ebitda - tax - sales * given["Capex share"] - growth * given["Working capital share"]
        scheduled = min(given["Annual repayment"], debt)
        spare = cfads - interest - scheduled
        sweep = min(max(0, spare) * given["Sweep share"], debt - scheduled)
        debt, cash = debt - scheduled - sweep, cash + spare - sweep
        leverage, dscr = debt / ebitda, cfads / (interest + scheduled)
        breaches = (leverage > given["Maximum leverage"], dscr < given["Minimum DSCR"])
        year: list[float | str] = [sales, ebitda, tax, cfads, interest, scheduled, sweep, debt, cash]
        year += [leverage, dscr, *("BREACH" if breached else "OK" for breached in breaches)]
        for label, value in zip(ROWS, year, strict=True):
            rows[label].append(value)
    return rows


def first_breach(rows: Rows) -> float | str:
    breached = (year for index, year in enumerate(YEARS) if any(rows[t][index] == "BREACH" for t in TESTS))
    return next(breached, "None")
