"""Lends the host's Python, and chosen packages only, to a local sandbox that has no network.

Files are hard-linked (copied, across file systems) into the folder that the sandbox sees read-only. So they
can be added while it runs, and nothing that merely lies beside them on the host comes along.
"""

import contextlib
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from agent.errors import SandboxError
from agent.sandboxes.disk import PROVIDED, Disk, make_readable_folder

LAUNCHER = f"{PROVIDED}/python/run"
NOT_LENT = ("site-packages", "dist-packages", "test", "idlelib", "ensurepip", "lib2to3", "turtledemo")
# The library path is for this interpreter alone, not for the programs that it starts.
ON_START = (
    f"import os, sys; sys.executable = {LAUNCHER!r}; "
    "rest = os.environ.pop('LD_LIBRARY_PATH', '').partition(':')[2]; "
    "rest and os.environ.update(LD_LIBRARY_PATH=rest)\n"
)


def distributions(packages: Sequence[str]) -> list[metadata.Distribution]:
    """The named distributions of the host's environment, with all that they depend on."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    try:
        wanted = [Requirement(package) for package in packages]
    except InvalidRequirement as error:
        raise SandboxError(f"Not a Python package's name: {error}") from None
    found: dict[str, metadata.Distribution] = {}
    seen = set()
    for requirement in wanted:
        name = canonicalize_name(requirement.name)
        try:
            found[name] = found.get(name) or metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise SandboxError(
                f"The Python package {name} is not installed on the host, which lends it to local sandboxes. "
                f"Run `{sys.executable} -m pip install {name}`."
            ) from None
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, found[name].requires or ())
                wanted += [
                    need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})
                ]
    return list(found.values())


def lend_python(disk: Disk, packages: Sequence[str]) -> str:
    """Returns the command that runs it inside. What was lent before is not looked at again."""
    lent = disk.provided / "python"
    site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(lent / "env")}))
    asked = lent / "asked"
    try:
        if not asked.exists():
            _lend_interpreter(disk, site)
            asked.touch()
        if missing := [package for package in packages if package not in asked.read_text().splitlines()]:
            for distribution in distributions(missing):
                for source, name in recorded_files(distribution):
                    _link(source, site / name)
            with asked.open("a") as file:
                file.writelines(f"{package}\n" for package in missing)
    except OSError as error:
        raise SandboxError(f"Cannot provide Python in {disk.directory}: {error}.") from error
    return LAUNCHER


def _lend_interpreter(disk: Disk, site: Path) -> None:
    lent, inside = disk.provided / "python", f"{PROVIDED}/python"
    executable = Path(sys.executable).resolve()
    prefix = Path(sys.base_prefix).resolve()
    if prefix in (Path("/usr"), Path("/usr/local")):
        home = f"{prefix}/bin"
    else:
        home = f"{inside}/base/bin"
        stdlib = Path(os.__file__).resolve().parent
        for source in _standard_library(stdlib):
            _link(source, lent / "base" / stdlib.parent.name / source.relative_to(stdlib.parent))
        for source in (prefix / "lib").glob("lib*.so*"):
            _link(source, lent / "base/lib" / source.name)
    _link(executable, lent / "env/bin/python")
    _link(executable, lent / "base/bin/python")
    disk.provide("python/env/pyvenv.cfg", f"home = {home}\ninclude-system-site-packages = false\n")
    disk.provide(str(site.relative_to(disk.provided) / "sayso.pth"), ON_START)
    library_path = f"{inside}/base/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
    script = f'#!/bin/sh\nLD_LIBRARY_PATH="{library_path}" exec {inside}/env/bin/python "$@"\n'
    disk.provide("python/run", script, 0o755)


def _standard_library(stdlib: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(stdlib):
        subfolders[:] = [
            name for name in subfolders if name not in NOT_LENT and not name.startswith("config-")
        ]
        yield from (Path(folder, name) for name in names if ".opt-" not in name)


def recorded_files(distribution: metadata.Distribution) -> Iterator[tuple[Path, str]]:
    """Only what its installer recorded, so an editable install brings nothing of its checkout."""
    if distribution.files is None:
        raise SandboxError(f"{distribution.name} has no list of its files on the host. Install it with pip.")
    base = Path(str(distribution.locate_file("")))
    for file in distribution.files:
        unwanted = file.suffix in (".pth", ".pyc") or file.name == "direct_url.json" or "tests" in file.parts
        if not unwanted and not file.is_absolute() and ".." not in file.parts:
            yield base / file, str(file)
            if file.suffix == ".py":
                compiled = f"{file.parent}/__pycache__/{file.stem}.{sys.implementation.cache_tag}.pyc"
                yield base / compiled, compiled


def _link(source: Path, target: Path) -> None:
    if not source.is_file() or target.exists():
        return
    make_readable_folder(target.parent)
    if source.stat().st_mode & 0o004:
        with contextlib.suppress(OSError):
            os.link(source.resolve() if source.is_symlink() else source, target)
            return
    partial = target.with_name(target.name + ".partial")
    shutil.copy2(source, partial)
    partial.chmod(0o755)
    partial.rename(target)
