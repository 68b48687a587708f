"""What a bubblewrap sandbox sees of the system: its programs, and of /etc only what holds no secret."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from agent.errors import SandboxError
from agent.sandboxes.disk import HOME, PROVIDED, WORKDIR, Disk

USER_ID = 1000
PATH = f"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{HOME}/.local/bin:{PROVIDED}/bin"

GIT_CONFIG = "[user]\n\tname = Sandbox\n\temail = sandbox@localhost\n[safe]\n\tdirectory = *\n"
OWN_ETC = {
    "passwd": f"root:x:0:0::/root:/bin/false\nsandbox:x:{USER_ID}:{USER_ID}:Sandbox:{HOME}:/bin/bash\n"
    "nobody:x:65534:65534::/nonexistent:/bin/false\n",
    "group": f"root:x:0:\nsandbox:x:{USER_ID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost ip6-localhost\n",
    "hostname": "sandbox\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "resolv.conf": "",
    "gitconfig": GIT_CONFIG,
}
SHARED_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies"),
    *("pki/ca-trust", "pki/java", "pki/tls/cert.pem", "pki/tls/certs/ca-bundle.crt", "pki/tls/openssl.cnf"),
    *("os-release", "debian_version", "localtime", "services", "protocols", "mime.types", "fonts"),
    *("java", "java-*", "maven/m2.conf", "maven/logging", "matplotlibrc", "R/ldpaths", "chromium.d"),
)
# Applications, their settings and their data are often kept in these.
HIDDEN = ("/usr/src", "/usr/local/src", "/usr/local/etc", "/usr/local/var")

MountSpec = str | Path | tuple[str | Path, str | Path]


@dataclass(frozen=True)
class Mount:
    host: Path
    inside: PurePosixPath

    @classmethod
    def parse(cls, spec: MountSpec) -> "Mount":
        host, inside = (spec, None) if isinstance(spec, str | Path) else spec
        source = Path(host).expanduser().absolute()
        target = PurePosixPath(os.path.normpath(source if inside is None else inside))
        if not target.is_absolute():
            raise SandboxError(f"Cannot mount {host} at {inside}: give an absolute path inside the sandbox.")
        for own in (WORKDIR, HOME, PROVIDED, "/tmp", "/proc", "/dev"):
            if PurePosixPath(own).is_relative_to(target):
                raise SandboxError(
                    f"Cannot mount {host} at {target}: it would cover the sandbox's own {own}. "
                    "Mount a folder further down, or give a (host, inside) pair."
                )
        return cls(source, target)


def system_python() -> str | None:
    """A `python3` that is there inside too."""
    for path in map(Path, ("/usr/bin/python3", "/usr/local/bin/python3")):
        if path.exists() and path.resolve().is_relative_to("/usr"):
            return str(path)
    return None


def provide_basics(disk: Disk) -> None:
    for name, text in OWN_ETC.items():
        disk.provide(f"etc/{name}", text)
    disk.provide("bin/python", '#!/bin/sh\nexec python3 "$@"\n', 0o755)


def system_arguments() -> Iterator[str]:
    yield from ("--ro-bind", "/usr", "/usr")
    yield from _share(Path("/", name) for name in ("bin", "sbin", "lib", "lib32", "lib64", "libx32"))
    for folder in HIDDEN:
        if Path(folder).is_dir() and not Path(folder).is_symlink():
            yield from ("--tmpfs", folder, "--remount-ro", folder)
    yield from ("--dir", "/etc")
    for pattern in SHARED_ETC:
        yield from _share(Path("/etc").glob(pattern) if "*" in pattern else [Path("/etc", pattern)])
    for name in OWN_ETC:
        yield from ("--symlink", f"{PROVIDED}/etc/{name}", f"/etc/{name}")
    yield from ("--symlink", "/proc/self/mounts", "/etc/mtab", "--symlink", "/tmp", "/var/tmp")


def _share(paths: Iterable[Path]) -> Iterator[str]:
    for path in filter(os.path.exists, paths):
        if path.is_symlink() and path.resolve().is_relative_to("/usr"):
            yield from ("--symlink", str(path.resolve()), str(path))
        else:
            yield from ("--dir", str(path.parent), "--ro-bind", str(path), str(path))
