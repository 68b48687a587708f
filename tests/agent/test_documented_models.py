"""What the docs tell people to type works, and names no retired model."""

import asyncio
import os
import re
import sys
from datetime import date
from pathlib import Path

import pytest

from agent.models.catalog import load_litellm
from bot.demo.standins.model import ModelStandin, call, in_order

ROOT = Path(__file__).parents[2]
# Fixed, so that the test does not begin to fail by itself. Move it on when you review the suggested models.
LAST_REVIEW = date(2026, 12, 31)
MODEL = re.compile(r"\w[\w./:-]*\w")


def test_no_doc_example_or_message_names_a_retired_model():
    prices = load_litellm().model_cost
    patterns = (
        "*.md",
        "docs/*.md",
        "examples/*.py",
        "agent/**/*.py",
        "bot/**/*.py",
        "benchmarks/financial/*.py",
        "deploy/*.*",
        "*.toml",
        ".env.example",
    )
    named = {
        (name, path.name)
        for pattern in patterns
        for path in ROOT.glob(pattern)
        for name in MODEL.findall(path.read_text())
    }

    def shutdown(name):
        spellings = name, name.partition("/")[2], f"{name.partition('-')[0]}/{name}"
        listed = next((prices[spelling] for spelling in spellings if spelling in prices), {})
        return date.fromisoformat(listed.get("deprecation_date", "9999-01-01"))

    assert ("openai/gpt-6.1-sol", "suggested.py") in named and shutdown("openai/gpt-5") <= LAST_REVIEW
    assert [found for found in named if shutdown(found[0]) <= LAST_REVIEW] == []


@pytest.mark.thorough
@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
async def test_the_first_example_runs_exactly_as_printed(page, tmp_path):
    (tmp_path / "example.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)[1]
    )
    total = "awk -F, '{n += $2} END {print n}' sales.csv | tee total.txt"
    async with ModelStandin(in_order(call("bash", command=total), lambda request: request.last.text)) as s:
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        env = os.environ | s.env | {"PYTHONPATH": str(ROOT)}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "example.py", cwd=tmp_path, env=env, **pipes
        )
        printed, complaints = await process.communicate()
    assert (process.returncode, complaints.decode(), printed.split()[0]) == (0, "", b"200")
