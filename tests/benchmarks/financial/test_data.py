"""The figures are chosen so that every mistake shows, and no right answer is a close call."""

import pytest

from benchmarks.financial import ledger, workbook
from benchmarks.financial.forecast import SCENARIOS, first_breach, input_sets, project
from benchmarks.financial.task import same
from tests.benchmarks.financial.solutions import READ

GIVEN, *OTHERS = input_sets(ledger.sales())


def outputs(inputs):
    return [value for name in SCENARIOS for row in project(inputs, name).values() for value in row]


def test_the_ledger_is_the_one_that_earlier_runs_had():
    sales = ledger.sales()
    assert (len(sales), ledger.revenue(sales), ledger.cost(sales)) == (309, 11_979_719.46, 6_602_107.22)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("documents[number]", "documents[len(documents)]", id="repeats"),
        pytest.param(".strip().lower() !=", " !=", id="voids"),
        pytest.param(" and when(day).year == 2025", "", id="other-years"),
        pytest.param('")": -1', '")": 1', id="brackets"),
        pytest.param("region.strip().title()", "region", id="spellings"),
    ],
)
def test_each_kind_of_mess_changes_the_answer(tmp_path, monkeypatch, old, new):
    def totals(source):
        exec(source, names := {})
        return [sum(row[3] for row in names["ledger"] if row[1] == region) for region in ledger.REGIONS]

    monkeypatch.chdir(tmp_path)
    (tmp_path / workbook.NAME).write_bytes(workbook.build(ledger.SEED))
    right = [sum(ledger.monthly_revenue(ledger.sales(), region)) for region in ledger.REGIONS]
    assert totals(READ.replace(old, new)) != pytest.approx(right, abs=100)


def test_only_the_downside_breaches_and_not_at_once():
    assert [first_breach(project(GIVEN, name)) for name in SCENARIOS] == ["None", "None", 2028]


def test_any_one_input_typed_into_a_formula_would_show():
    for label, typed in GIVEN.items():
        pairs = (
            pair
            for other in OTHERS
            for pair in zip(outputs(other), outputs(other | {label: typed}), strict=True)
        )
        assert not all(same(one, other, 1.0) for one, other in pairs), label


def test_no_covenant_is_a_close_call():
    for inputs in (GIVEN, *OTHERS):
        for rows in (project(inputs, name) for name in SCENARIOS):
            assert all(abs(ratio - inputs["Maximum leverage"]) > 0.005 for ratio in rows["Leverage"])
            assert all(abs(ratio - inputs["Minimum DSCR"]) > 0.005 for ratio in rows["DSCR"])
