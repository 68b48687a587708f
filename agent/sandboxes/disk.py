"""A local sandbox's files on the host. Nothing here follows a path that commands can change."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from pathlib import Path, PurePosixPath

from agent.errors import SandboxError

# Where commands see the disk's folders.
WORKDIR = "/workspace"
HOME = "/home/sandbox"
PROVIDED = "/run/sayso"
HOST_USER_ID = 65533  # when the host process is root; unlike `nobody`, no other service runs as it


class Disk:
    """All of it lies in one private subfolder, so `remove` spares whatever else `directory` holds."""

    def __init__(self, directory: Path | str | None) -> None:
        temporary = Path(tempfile.gettempdir(), f"sayso-{secrets.token_hex(8)}")
        self.directory = Path(temporary if directory is None else directory).expanduser().resolve()
        self.root = self.directory / "sayso-disk"
        self.workspace = self.root / "workspace"
        self.home = self.root / "home"
        self.tmp = self.root / "tmp"
        self.provided = self.root / "provided"  # written by the host, read-only inside
        self.writable = {WORKDIR: self.workspace, HOME: self.home, "/tmp": self.tmp}
        self._base_link = self.root / "base"

    def exists(self) -> bool:
        """False too if its base was deleted, since part of its files went with that."""
        return self.root.is_dir() and (self.base is None or self.base.is_dir())

    @property
    def base(self) -> Path | None:
        """A folder whose `workspace` and `home` lie under this disk's own, which take every write."""
        try:
            return self._base_link.readlink()
        except OSError:
            return None

    def set_base(self, base: Path | None) -> None:
        self._base_link.unlink(missing_ok=True)
        if base:
            self._base_link.symlink_to(base)

    def overlay_scratch(self, folder: Path) -> Path:
        """The empty folder that the kernel needs beside an overlay's writable one."""
        scratch = self.root / f"{folder.name}.overlay"
        scratch.mkdir(exist_ok=True)
        os.chown(scratch, folder.stat().st_uid, -1)
        return scratch

    def prepare(self, owner: int | None = None) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.mkdir(mode=0o700, exist_ok=True)
        for folder in (self.workspace, self.home, self.tmp):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
            if owner is not None:
                os.chown(folder, owner, owner, follow_symlinks=False)
        if owner is not None:  # an overlay's folders must be reached through one mount of their parent
            os.chown(self.root, -1, owner)
            self.root.chmod(0o710)
        self.clear_provided()
        make_readable_folder(self.provided)

    def provide(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        file = self.provided / name
        make_readable_folder(file.parent)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        file.chmod(mode)

    def clear_provided(self) -> None:
        if self.provided.exists():
            remove_tree(self.provided)

    def remove(self) -> None:
        # Renamed first, so that a crash leaves no half of a disk that looks whole.
        trash = self.directory / "sayso-disk.deleted"
        if trash.exists():
            remove_tree(trash)
        if self.root.is_dir():
            self.clear_provided()
            remove_tree(self.root.rename(trash))
        with contextlib.suppress(OSError):
            self.directory.rmdir()


def make_readable_folder(folder: Path) -> None:
    """Whatever the umask: the sandbox's user may not be the host's."""
    if not folder.is_dir():
        make_readable_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def unlink_symlinks(base: Path, below: PurePosixPath) -> None:
    """Clears the way to a mount point of links that an earlier command may have put there."""
    for part in below.parts:
        base /= part
        if base.is_symlink():
            base.unlink()


def remove_tree(folder: Path) -> None:
    """`rm` and `chmod` follow no link and, unlike `shutil.rmtree`, take any depth."""

    def run(*argv: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run([*argv, folder], capture_output=True, check=False, env={"PATH": os.defpath})

    if run("rm", "-rf").returncode:
        run("chmod", "-R", "u+rwX")
        if (result := run("rm", "-rf")).returncode:
            cause = result.stderr.decode(errors="replace").strip()[-300:]
            raise SandboxError(f"Cannot delete the sandbox's files in {folder}: {cause}")
