"""A script that lets root start bubblewrap as an unprivileged user: `staging.py UID PATH... -- COMMAND...`.

That user may be unable to reach the paths, which can lie under a closed folder such as /root. So they are
first mounted where it can, in a mount namespace that only this process sees. In the command, an argument
`staged:N` stands for the Nth path, and `staged:N/NAME` for a folder in it.
"""

# Importing pathlib would double the time that this takes.
# ruff: noqa: PTH102, PTH112

import ctypes
import os
import sys

CLONE_NEWNS = 0x20000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000


def stage(paths: list[str]) -> list[str]:
    libc = ctypes.CDLL(None, use_errno=True)

    def mount(source: str, target: str, kind: bytes | None, flags: int) -> None:
        if libc.mount(source.encode(), target.encode(), kind, ctypes.c_ulong(flags), None):
            sys.exit(f"Failed to mount {target}: {os.strerror(ctypes.get_errno())}")

    if libc.unshare(CLONE_NEWNS):
        return paths  # root in a container may lack the right; paths that are open to all still work
    mount("none", "/", None, MS_REC | MS_PRIVATE)
    sources = [f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in paths]
    mount("tmpfs", "/tmp", b"tmpfs", 0)
    targets = [f"/tmp/{number}" for number in range(len(paths))]
    for source, target in zip(sources, targets, strict=True):
        if os.path.isdir(source):
            os.mkdir(target)
        else:
            os.mknod(target)
        mount(source, target, None, MS_BIND | MS_REC)
    return targets


def main() -> None:
    user, split = int(sys.argv[1]), sys.argv.index("--")
    staged = {f"staged:{number}": path for number, path in enumerate(stage(sys.argv[2:split]))}
    words = (word.partition("/") for word in sys.argv[split + 1 :])
    command = [staged.get(first, first) + slash + rest for first, slash, rest in words]
    try:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    except OSError as error:
        sys.exit(f"Cannot give up root for user {user}: {error.strerror}")
    os.execve(command[0], command, {})


if __name__ == "__main__":
    main()
