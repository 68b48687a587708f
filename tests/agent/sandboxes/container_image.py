"""A small image for the container tests, made from this machine's own programs, so that nothing is pulled."""

import fcntl
import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

PROGRAMS = """bash sh env cat head tail wc cut sort uniq tr ls cp mv rm rmdir ln mkdir mkfifo mktemp chmod
    sleep yes seq id whoami uname dirname basename readlink stat du df dd tee date nohup setsid timeout base64
    sha256sum touch paste grep sed awk find xargs tar gzip git curl python3 ps pkill pgrep"""
SYSTEM = "/usr/bin:/bin"


@functools.cache
def container_image():
    """The image's name. With no Podman the test is skipped, except in `.ci/run`, where it fails."""
    if not shutil.which("podman"):
        assert not os.environ.get("TEST_REQUIRE_PODMAN"), "Podman is not on PATH, and this run must test it."
        pytest.skip("Podman is not installed")
    programs = [Path(path) for name in PROGRAMS.split() if (path := shutil.which(name, path=SYSTEM))]
    programs.append(Path(_output(shutil.which("git", path=SYSTEM), "--exec-path").strip(), "git-remote-http"))
    stamp = repr([(str(path), path.stat().st_mtime) for path in programs]) + Path(__file__).read_text()
    name = f"localhost/sayso-test:{hashlib.sha256(stamp.encode()).hexdigest()[:12]}"
    with Path(tempfile.gettempdir(), "sayso-test-image.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(["podman", "image", "exists", name]).returncode:
            _build(name, programs)
    return name


def _build(name, programs):
    python = shutil.which("python3", path=SYSTEM)
    stdlib = Path(_output(python, "-c", "import os; print(os.path.dirname(os.__file__))").strip())
    linked = _output("ldd", *programs, *stdlib.glob("lib-dynload/*.so"))
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        for merged in ("bin", "lib", "lib64"):
            (root / "usr" / merged).mkdir(parents=True)
            (root / merged).symlink_to(f"usr/{merged}")
        for file in {*programs, *map(Path, re.findall(r"(/\S+) \(0x", linked))}:
            (target := root / file.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
        unwanted = shutil.ignore_patterns("test", "config-*", "sitecustomize.py")
        for tree in (stdlib, Path("/usr/lib/locale/C.utf8"), Path("/usr/share/python-wheels")):
            if tree.exists():
                shutil.copytree(tree, root / tree.relative_to("/"), ignore=unwanted, dirs_exist_ok=True)
        _output("tar", "-cf", f"{folder}/image.tar", "--owner=0", "--group=0", "--mode=a+rX", "-C", root, ".")
        _output("podman", "import", "--change", "ENV=PATH=/usr/bin:/bin", f"{folder}/image.tar", name)


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
