"""`scripts/demo` chooses a sandbox. The programs that it calls are stubs here."""

import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("setup", "engine", "named", "expected"),
    [(0, 1, "", "on "), (3, 0, "", "on container"), (3, 1, "", ""), (3, 0, "bubblewrap", ""), (2, 0, "", "")],
)
def test_the_demo_falls_back_to_containers_only_if_bubblewrap_cannot_run(
    tmp_path, setup, engine, named, expected
):
    stubs = {
        "scripts/setup": f"exit {setup}",
        ".venv/bin/python": f"exit {engine}",
        ".venv/bin/sayso": 'printf "on $SAYSO_SANDBOX"',
    }
    for name, script in stubs.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    demo = shutil.copy(Path(__file__).parents[1] / "scripts/demo", tmp_path / "scripts")
    done = subprocess.run(
        [demo], env={"PATH": "/usr/bin:/bin", "SAYSO_SANDBOX": named}, capture_output=True, text=True
    )
    assert (done.stdout, done.returncode) == (expected, 0 if expected else 2)
    assert ("will use containers" in done.stderr) == (expected == "on container")
