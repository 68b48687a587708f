"""The command, with scripted models behind a real server."""

import asyncio
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.financial.run import main
from bot.demo.standins.model import CutStream, Fault, ModelStandin, Reply, call
from tests.benchmarks.financial.solutions import CHART, JSX, MODEL, RECHARTS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("BENCHMARK_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch):
    async def run(script, *arguments, **variables):
        async with ModelStandin(script) as standin:
            for name, value in (standin.env | variables).items():
                monkeypatch.setenv(name, value)
            return await asyncio.to_thread(main, arguments), standin.requests

    return run


def rows(query, path="benchmark-runs/results.sqlite3"):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


def solve(request):
    if request.results:
        return "Done."
    if "chart.py" in request.prompt:
        return call("python", code=f"open('chart.py', 'w').write({CHART!r}); import chart")
    return call("python", code=RECHARTS if "Chart.jsx" in request.prompt else MODEL)


@pytest.mark.thorough
async def test_one_models_failure_does_not_stop_the_others(run, capsys):
    def script(request):
        if request.model == "broken":
            return Fault(404, "No [/such] model\x1b[2J")
        if request.model == "boastful":
            return "I wrote it, and every check passes."
        return call("bash", command="exit 1") if request.model == "looping" else solve(request)

    models = "openai/broken, openai/boastful,openai/looping openai/gpt-4o,nobody/nothing,openai/gpt-4o,"
    code, requests = await run(script, "--task=recharts", "--max-steps=3", BENCHMARK_MODELS=models)

    assert code == 1
    assert rows("SELECT model, status, passed, checks, steps, tool_errors FROM attempts ORDER BY model") == [
        ("nobody/nothing", "error", 0, 5, 0, 0),
        ("openai/boastful", "finished", 0, 5, 1, 0),
        ("openai/broken", "error", 0, 5, 0, 0),
        ("openai/gpt-4o", "finished", 5, 5, 2, 0),
        ("openai/looping", "halted", 0, 5, 3, 3),
    ]
    ((tokens, cost, seconds),) = rows("SELECT tokens, cost_usd, seconds FROM totals WHERE solved")
    assert tokens > 0 and cost > 0 and seconds > 0
    assert rows("SELECT cost_usd FROM totals WHERE model = 'openai/looping'") == [(None,)]
    assert rows("SELECT count(finished_at) FROM runs") == [(1,)]

    (kept,) = Path("benchmark-runs/artifacts").glob("*/4-openai-gpt-4o/recharts")
    assert (kept / "Chart.jsx").read_text().startswith(JSX[:100])
    assert json.loads((kept / "transcript.json").read_text())[-1]["text"] == "Done."
    assert len(requests) == 7

    shown = capsys.readouterr().out
    assert "[5/5]" in shown and "No [/such] model" in shown and "\x1b" not in shown
    best = shown.partition("Errors")[2].splitlines()[2].split()
    assert best[:5] == ["openai/gpt-4o", "5/5", "2", f"{tokens:,}", f"${cost:.3f}"]


@pytest.mark.slow
async def test_a_silent_model_is_cut_off_and_results_go_where_they_are_asked_to(run):
    places = {"BENCHMARK_DB_PATH": "new folder/all.db", "BENCHMARK_ARTIFACT_DIR": " made "}
    for _ in range(2):
        code, _ = await run(
            lambda request: CutStream(Reply("Thinking"), "stall"),
            *("--task=model", "--timeout=0.2"),
            BENCHMARK_MODELS="openai/gpt-4o",
            **places,
        )
        assert code == 0
    found = rows("SELECT status, error FROM attempts", "new folder/all.db")
    assert found == [("halted", "Reached the time limit of 0.2 s.")] * 2
    assert len(list(Path("made").glob("*/*/model/transcript.json"))) == 2
    assert not Path("benchmark-runs").exists()


@pytest.mark.slow
async def test_correct_work_on_every_task_gets_every_check(run):
    models = "openai/gpt-4o,anthropic/claude-sonnet-4-5"
    code, _ = await run(solve, "--jobs=2", BENCHMARK_MODELS=models, BENCHMARK_RUN_DIR="runs")
    assert rows("SELECT * FROM checks WHERE NOT passed", "runs/results.sqlite3") == []
    assert (code, rows("SELECT solved, passed FROM totals", "runs/results.sqlite3")) == (0, [(3, 18)] * 2)


@pytest.mark.parametrize("variable", ["BENCHMARK_DB_PATH", "BENCHMARK_RUN_DIR"])
async def test_a_place_that_cannot_hold_results_is_named_before_any_model_is_called(run, capsys, variable):
    Path("notes.txt").write_text("Not a database, nor a folder.")
    assert await run(solve, BENCHMARK_MODELS="openai/gpt-4o", **{variable: "notes.txt"}) == (2, [])
    assert variable in capsys.readouterr().err
    assert Path("notes.txt").read_text() == "Not a database, nor a folder."


@pytest.mark.parametrize(
    ("arguments", "said"),
    [([], "BENCHMARK_MODELS names no model"), (["--task=pie"], "chart"), (["--timeout=nan"], "above 0")],
)
def test_a_wrong_setting_is_explained(capsys, arguments, said):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert said in capsys.readouterr().err.splitlines()[-1]
