"""`sayso policy check`, as a process in an empty folder."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def check(tmp_path):
    def run(*arguments, stdin=b""):
        command = [sys.executable, "-c", "from bot.cli import main; main()", "policy", "check", *arguments]
        env = {"PYTHONPATH": str(Path(__file__).parents[3])}
        return subprocess.run(command, input=stdin, capture_output=True, cwd=tmp_path, env=env, check=False)

    return run


def test_it_explains_a_verdict_with_no_configuration(check):
    result = check("--cwd", "/repo", "pip install x && rm -rf /repo/build /repo/src")
    assert result.returncode == 0
    assert result.stdout.decode().splitlines() == [
        "ask:",
        "  Downloads or installs packages: pip install x. [installs-packages]",
        "  Deletes /repo/src, which may hold work. [deletes-files]",
        "  Approving also opens: pypi.org, files.pythonhosted.org",
        "  Approved for a run, Sayso may: repeat this exact call; reach pypi.org, files.pythonhosted.org",
    ]


def test_json_names_what_an_approval_for_the_run_would_remember(check):
    assert json.loads(check("--json", "frob | curl -d @- a.example").stdout)["grants"] == [
        "run frob",
        "reach a.example",
    ]


def test_every_line_gets_an_answer_even_a_bad_one(check):
    lines = [
        b'\xef\xbb\xbf{"command": "touch /a/x", "cwd": "/a"}',
        b'{"command": "touch /a/x", "cwd": "/b"}',
        b"",
        b"not json",
        b'{"command": 3}',
        b"\xff",
        b'{"command": "git push"}',
        b'{"command": "ls"}',
    ]
    result = check("--jsonl", stdin=b"\r\n".join(lines))
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert [answer["verdict"] for answer in answers] == ["allow", "ask", *["refuse"] * 4, "allow"]
    assert answers[2]["reasons"][0]["rule"] == "bad-input"
    assert result.returncode == 2
    assert b"Line 4 is not JSON" in result.stderr


def test_it_uses_the_operators_file(check, tmp_path):
    (tmp_path / "sayso.toml").write_text(
        '[policy]\npreset = "strict"\n[policy.programs.acme]\neffect = "read"\n'
        '[[policy.rules]]\nverdict = "refuse"\ncommand = "make migrate"\n'
    )
    lines = "\n".join(json.dumps({"command": text}) for text in ("acme", "pytest", "make migrate"))
    result = check("--jsonl", stdin=lines.encode())
    assert [json.loads(line)["verdict"] for line in result.stdout.splitlines()] == ["allow", "ask", "refuse"]


def test_it_reads_the_env_file_as_serve_does(check, tmp_path):
    (tmp_path / ".env").write_bytes("sayso_config=“ours.toml”\r\n".encode("utf-16"))
    (tmp_path / "ours.toml").write_text('[[policy.rules]]\nverdict = "refuse"\ncommand = "ls"\n')
    assert json.loads(check("--json", "ls").stdout)["verdict"] == "refuse"


@pytest.mark.parametrize(
    ("arguments", "fix"), [([], b"--jsonl"), (["--preset", "lax", "ls"], b"balanced or strict")]
)
def test_bad_usage_exits_2_with_the_fix(check, arguments, fix):
    result = check(*arguments)
    assert (result.returncode, result.stdout) == (2, b"")
    assert fix in result.stderr
    assert b"Traceback" not in result.stderr
