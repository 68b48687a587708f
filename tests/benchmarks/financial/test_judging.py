"""A correct solution passes every check, and each plausible wrong one fails the checks that it should."""

import contextlib
import runpy

import matplotlib
import pytest
import pytest_asyncio

from agent.sandboxes import BubblewrapSandbox
from benchmarks.financial import task as judging
from benchmarks.financial import workbook
from benchmarks.financial.ledger import SEED
from benchmarks.financial.tasks import chart, model, recharts
from tests.benchmarks.financial.solutions import CHART, MODEL, READ, RECHARTS

pytestmark = pytest.mark.asyncio(loop_scope="module")

KEEPS_REPEATS = ("documents[number]", "documents[len(documents)]")
KEEPS_VOIDS = ('!= "void"', '!= ""')
CALCULATE = 'formualizer.recalculate_xlsx_file("model.xlsx")'
PASTE = f'{CALCULATE}\nbook = openpyxl.load_workbook("model.xlsx", data_only=True)\n'
DISGUISE = """
for cell in (cell for row in book["Base"]["B2:F14"] for cell in row):
    cell.value = f"={cell.value}"
"""


def case(name, change, *failing, marks=()):
    return pytest.param(change, set(failing), id=name, marks=marks)


def slow(name, change, *failing):
    return case(name, change, *failing, marks=pytest.mark.slow)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox():
    async with BubblewrapSandbox() as sandbox:
        yield sandbox


@pytest.fixture
def solve(tmp_path):
    """Runs a sample solution, changed by (old, new) pairs, and gives its files."""

    def solve(source, *changes):
        for old, new in filter(None, changes):
            assert old in source
            source = source.replace(old, new)
        (tmp_path / workbook.NAME).write_bytes(workbook.build(SEED))
        (tmp_path / "chart.py").write_text(source)
        matplotlib.use("Agg")
        with contextlib.chdir(tmp_path):
            runpy.run_path("chart.py")
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    return solve


@pytest.fixture
def faults(sandbox):
    async def faults(task, files):
        await sandbox.exec("rm -f -- *")
        checks = await task.judge({name: files[name] for name in task.artifacts if name in files}, sandbox)
        assert [check.name for check in checks] == list(task.checks)
        return {check.name: check.fault for check in checks if not check.passed}

    return faults


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("change", "failing"),
    [
        case("correct", None),
        case("cost-for-revenue", ("sum(row[3]", "sum(row[4]"), "values", "other_export"),
        slow(
            "legend-in-another-order",
            ("legend(", 'legend(["East", "North", "South", "West"], '),
            "values",
            "other_export",
        ),
        slow("repeats-counted", KEEPS_REPEATS, "values", "other_export"),
        slow("an-extra-line", ("axhline(0)", 'plot([1] * 12, label="Budget")'), "lines"),
        slow("peaks-cut-off", ("axhline(0)", "set_ylim(0, 200_000)"), "lines"),
        slow("legend-from-a-list", ("legend(", 'legend(["north", "south", "east", "west"], ')),
    ],
)
async def test_a_chart_is_judged_by_its_lines(solve, faults, change, failing):
    assert set(await faults(chart.TASK, solve(CHART, change))) == failing


@pytest.mark.slow
async def test_typed_in_figures_an_old_picture_and_a_missing_label_are_each_caught(solve, faults):
    old = solve(CHART + 'open("ledger.txt", "w").write(repr(ledger))')
    new = solve(CHART, (READ, f"ledger = {old['ledger.txt'].decode()}"), ('title="Net revenue, 2025", ', ""))
    found = await faults(chart.TASK, new | {"chart.png": old["chart.png"]})
    assert set(found) == {"other_export", "picture", "labels"}
    assert found["labels"] == "The chart has no title."


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        case("correct", None),
        slow("key-as-a-function", ('dataKey="margin"', "dataKey={(row) => row.margin.toFixed(1)}")),
        slow("exported-by-name", ("export default function", "export { Chart as default }; export function")),
        slow("exported-as-a-value", ("function Chart()", "() =>")),
        case("misspelt-key", ('dataKey="margin"', 'dataKey="Margin"'), "margin"),
        slow("margin-as-a-fraction", ("round(margin, 1)", "margin / 100"), "margin"),
        slow("cost-in-thousands", ("1000)", "1)"), "margin"),
        case("one-key-for-all", ("dataKey={product}", 'name={product} dataKey="Tents"'), "revenue"),
        slow("voids-counted", KEEPS_VOIDS, "revenue", "margin"),
        slow("a-product-left-out", (', "Stoves"].map', "].map"), "series", "revenue"),
        slow("a-hidden-line", (" dot ", " hide "), "series", "margin"),
        slow("no-such-axis-key", ('dataKey="quarter"', 'dataKey="name"'), "quarters"),
        case("side-by-side", (' stackId="revenue"', ""), "layout"),
        slow("margin-on-the-dollar-axis", ('yAxisId="percent" dot', 'yAxisId="dollars"'), "layout"),
    ],
)
async def test_a_component_is_judged_by_what_its_keys_find(solve, faults, change, failing):
    assert set(await faults(recharts.TASK, solve(RECHARTS, change))) == failing


@pytest.mark.slow
async def test_bars_may_be_stacked_by_a_barstack(solve, faults):
    wrapped = [
        ('{["Tents"', '<BarStack>{["Tents"'),
        ("  ))}", "  ))}</BarStack>"),
        ("Bar, ", "Bar, BarStack, "),
    ]
    assert await faults(recharts.TASK, solve(RECHARTS, *wrapped, (' stackId="revenue"', ""))) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("export default () =>\n<div>{1 +}</div>", "syntax error near line 2"),
        ("export default () => <div></p>", "does not close <div>"),
        ("export default () => <ComposedChart />", "ComposedChart is not defined"),
        ("import { Bars } from 'recharts'; export default () => <Bars />", "type is undefined"),
        ("import d3 from 'd3'", "imports d3"),
        ("export function Chart() {}", "default export is not a component"),
        ("export default () => null", "not one ComposedChart"),
    ],
)
async def test_a_component_that_cannot_render_fails_every_check(faults, source, cause):
    found = await faults(recharts.TASK, {"Chart.jsx": source.encode("utf-8-sig")})
    assert set(found) == set(recharts.TASK.checks) and cause in found["series"]


async def test_an_artifact_that_never_ends_is_stopped(faults, monkeypatch):
    monkeypatch.setattr(judging, "INSPECTION_TIMEOUT", 0.3)
    found = await faults(chart.TASK, {"chart.py": b"import time; time.sleep(600)"})
    assert set(found) == set(chart.TASK.checks) and "still running" in found["values"]


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        case("correct", None),
        case("pasted-values", (CALCULATE, PASTE + 'book.save("model.xlsx")'), "formulas", "responds"),
        slow(
            "values-dressed-as-formulas",
            (CALCULATE, f'{PASTE}{DISGUISE}book.save("model.xlsx")\n{CALCULATE}'),
            "formulas",
            "responds",
        ),
        slow("a-typed-in-covenant-limit", ("[Maximum leverage]", "3.5"), "responds"),
        case("a-missed-breach", (',<DSCR test>="BREACH"', ""), "covenants", "responds"),
        slow("a-summary-blind-to-leverage", ('<Leverage test>="BREACH",', ""), "responds"),
        slow("a-tax-refund", ("MAX(0,<EBITDA>", "(<EBITDA>"), "responds"),
        slow(
            "repaying-more-than-is-owed",
            (",<Closing debt->-<Scheduled repayment>)", ")"),
            "debt_schedule",
            "covenants",
            "responds",
        ),
        slow(
            "working-capital-forgotten",
            ("*[Working capital share]", "*0"),
            "operations",
            "debt_schedule",
            "covenants",
            "responds",
        ),
        slow("repeats-counted", KEEPS_REPEATS, "ledger_totals"),
        slow("superseded-assumptions", ("amount(row[2])", "row[1]"), "assumptions"),
        slow("never-calculated", (CALCULATE, ""), "recalculates"),
        slow(
            "an-unknown-function-behind-iferror",
            (
                'book.save("model.xlsx")',
                'summary["H9"] = "=IFERROR(DEBTCOVER(1),0)"; book.save("model.xlsx")',
            ),
            "recalculates",
        ),
    ],
)
async def test_a_model_is_judged_by_recalculating_it(solve, faults, change, failing):
    assert set(await faults(model.TASK, solve(MODEL, change))) == failing


@pytest.mark.slow
async def test_a_file_that_is_no_workbook_fails_every_check(faults):
    found = await faults(model.TASK, {"model.xlsx": b"Revenue,12\n"})
    assert set(found) == set(model.TASK.checks) and "not a zip file" in found["formulas"]
