"""Each example runs as a script would, but in this process, so that litellm is imported once."""

import asyncio
import io
import re
import runpy
from pathlib import Path

import openpyxl
import pytest

from bot.demo.standins.model import ModelStandin, call, in_order

EXAMPLES = Path(__file__).parents[2] / "examples"
REPORT = """
import csv, openpyxl
book = openpyxl.Workbook()
for n, row in enumerate(csv.DictReader(open("sales.csv")), 1):
    book.active.append([row["region"], int(row["units"]), float(row["unit_price"]), f"=B{n}*C{n}"])
book.active["F1"] = '=SUMIFS(D1:D6,A1:A6,"North")'
book.save("report.xlsx")
"""
CHART = """
import csv, matplotlib.pyplot as plt
plt.plot([int(row["units"]) for row in csv.DictReader(open("sales.csv"))])
plt.savefig("chart.png")
"""


def echo(request):
    return request.last.text


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    async def run(example, *steps, typed=""):
        async with ModelStandin(in_order(*steps)) as standin:
            for name, value in {**standin.env, "SAYSO_MODEL": "openai/gpt-4o"}.items():
                monkeypatch.setenv(name, value)
            monkeypatch.chdir(tmp_path)
            monkeypatch.setattr("sys.argv", [example])
            monkeypatch.setattr("sys.stdin", io.StringIO(typed))
            await asyncio.to_thread(runpy.run_path, str(EXAMPLES / example), run_name="__main__")
        return capsys.readouterr().out

    return run


async def test_basic(run):
    code = "print([n for n in range(2, 30) if all(n % d for d in range(2, n))])"
    steps = call("write", path="primes.py", content=code), call("bash", command="python3 primes.py"), echo
    assert re.fullmatch(r"\[2, 3, 5, .* 29\]\n3 steps, \$0\.\d+\n", await run("basic.py", *steps))


async def test_streaming(run):
    printed = await run("streaming.py", call("bash", command="uname"), "It is Linux.")
    assert '> bash {"command": "uname"}\nLinux\nIt is Linux.\n[finished' in printed


async def test_excel_report(run, tmp_path):
    def follow_the_skill(request):
        snippets = re.findall(r"```python\n(.*?)```", request.last.text, re.DOTALL)
        [snippet] = [each for each in snippets if "recalculate.py" in each]
        return call("python", code=REPORT + snippet)

    printed = await run("excel_report.py", call("use_skill", name="xlsx"), follow_the_skill, echo)
    assert '"status": "ok", "formulas": 7' in printed
    assert openpyxl.load_workbook(tmp_path / "report.xlsx").active["F1"].value.startswith("=SUMIFS")
    assert openpyxl.load_workbook(tmp_path / "report.xlsx", data_only=True).active["F1"].value == 7972.5


async def test_chart(run, tmp_path):
    await run("chart.py", call("python", code=CHART), echo)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


async def test_analyse(run):
    def answer(request):
        return call("final_answer", rows=request.last.text.count("\n"), findings=["North grows."])

    assert await run("analyse.py", call("read", path="sales.csv"), answer) == "6 rows\n- North grows.\n"


async def test_custom_skills(run):
    printed = await run(
        "custom_skills.py",
        call("use_skill", name="release-notes"),
        lambda request: call("read", path=re.search(r"Fill in (\S+)\. ", request.last.text)[1]),
        call("list_changes", version="2.1"),
        lambda request: "\n".join(request.results[1:]),
    )
    assert "## Fixed" in printed
    assert "Add CSV export" in printed


async def test_approvals(run):
    printed = await run(
        "approvals.py",
        call("write", path="hello.txt", content="Hello"),
        call("bash", command="rm hello.txt"),
        call("read", path="hello.txt"),
        lambda request: "|".join(request.results[1:]),
        typed="y\nn\n",
    )
    assert printed.count("[y/N]") == 2
    assert printed.endswith("The user said no.|1\tHello\n")
