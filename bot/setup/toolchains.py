"""Finds the toolchains on this machine that a sandbox would not see by itself."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from bot.config import Settings

# program -> the named set of hosts that its packages come from
_PROGRAMS = {
    "python3": "@python",
    "node": "@node",
    "go": "@go",
    "cargo": "@rust",
    "java": "@java",
    "mvn": "@java",
    "gradle": "@java",
    "ruby": "@ruby",
    "php": "@php",
}
_SYSTEM = Path("/usr")  # every local sandbox sees this


@dataclass(frozen=True)
class Toolchain:
    """`mount` and `bin` are None for one that the sandbox sees already."""

    program: str
    hosts: str
    mount: Path | None = None
    bin: Path | None = None


def find_toolchains(settings: Settings, path: str) -> list[Toolchain]:
    """The first usable copy of each program in the folders of `path`."""
    found = []
    for program, hosts in _PROGRAMS.items():
        copies = (shutil.which(program, path=folder) for folder in path.split(":") if folder)
        for real in (_behind_proxy(program, Path(copy).resolve()) for copy in copies if copy):
            if real.is_relative_to(_SYSTEM):
                found.append(Toolchain(program, hosts))
                break
            if real.parent.name == "bin" and _holds_only_a_toolchain(real.parent.parent, settings):
                found.append(Toolchain(program, hosts, real.parent.parent, real.parent))
                break
    return found


def _behind_proxy(program: str, real: Path) -> Path:
    """rustup's `cargo` only forwards to a toolchain, and lies beside the registry's credentials."""
    if real.parent.parent.name != ".cargo":
        return real
    installed = sorted(real.parents[2].glob(f".rustup/toolchains/*/bin/{program}"))
    return installed[-1] if installed else real  # "stable" sorts after versions and "nightly"


def _holds_only_a_toolchain(root: Path, settings: Settings) -> bool:
    """Not a general folder such as ~/.local or ~/.cargo, and nothing above the bot's own files."""
    private = (Path.home(), Path.cwd(), settings.home, *settings.private_files())
    return (root.parent != Path.home().resolve() or not root.name.startswith(".")) and not any(
        path.resolve().is_relative_to(root) for path in private
    )
