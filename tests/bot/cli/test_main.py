import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from bot.cli import COMMANDS


def sayso(*arguments, cwd, options=(), stdout=subprocess.PIPE, **env):
    command = [sys.executable, *options, "-m", "bot", *arguments]
    env = {"PATH": os.environ["PATH"], "HOME": str(cwd), **env}
    return subprocess.run(command, cwd=cwd, env=env, stdout=stdout, stderr=subprocess.PIPE, text=True)


def test_help_lists_every_command_without_loading_any(tmp_path):
    result = sayso("--help", cwd=tmp_path, options=("-X", "importtime"))
    assert all(f"  {name} " in result.stdout for name in COMMANDS)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"agent", "aiohttp", "litellm", "policies", "pydantic", "sqlalchemy"}


def test_version_and_completion(tmp_path):
    assert sayso("--version", cwd=tmp_path).stdout == f"sayso {version('sayso')}\n"
    words = {"_SAYSO_COMPLETE": "complete_bash", "COMP_WORDS": "sayso doctor --j", "COMP_CWORD": "2"}
    assert sayso(cwd=tmp_path, **words).stdout.split() == ["--json"]


def test_bad_usage_exits_with_2_and_one_line(tmp_path):
    result = sayso("init", "--repo", "app", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr == '--repo must name a repository as "owner/name", or by its GitHub link.\n'


@pytest.mark.thorough
def test_a_reader_that_leaves_early_causes_no_noise(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        result = sayso("--version", cwd=tmp_path, stdout=pipe)
    assert (result.returncode, result.stderr) == (1, "")
