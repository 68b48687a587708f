"""The system calls that a bubblewrap sandbox may not make: rarely needed, and often behind kernel flaws."""

import errno
import os
import socket
from functools import cache

from agent.errors import SandboxError

DENIED = (
    *("add_key", "keyctl", "request_key"),  # the keyring has no namespace
    *("bpf", "perf_event_open", "userfaultfd", "fanotify_init", "syslog", "acct", "quotactl", "quotactl_fd"),
    *("mount", "umount", "umount2", "pivot_root", "move_mount", "open_tree", "mount_setattr", "setns"),
    *("fsopen", "fsconfig", "fsmount", "fspick", "open_by_handle_at"),
    *("init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot"),
    *("swapon", "swapoff", "iopl", "ioperm", "modify_ldt", "uselib", "vm86", "vm86old"),
)
# Told that these do not exist, programs use the older calls. A filter cannot read the flags of `clone3`.
ABSENT = ("clone3", "io_uring_setup", "io_uring_enter", "io_uring_register")
CLONE_NEWUSER = 0x10000000
TIOCSTI, TIOCLINUX = 0x5412, 0x541C
AF_NETLINK = 16
# Any other family loads a kernel module or, like AF_VSOCK, reaches past the network namespace.
SOCKET_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, AF_NETLINK)


@cache
def compiled_filter() -> bytes:
    """A BPF program for bubblewrap's `--seccomp`."""
    try:
        import pyseccomp as seccomp
    except RuntimeError:
        raise SandboxError(
            "The sandbox's system call filter needs libseccomp, which is not installed. Install it with "
            "`apt install libseccomp2`, `dnf install libseccomp` or `pacman -S libseccomp`."
        ) from None
    arch, native = seccomp.Arch, seccomp.system_arch()
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    if narrow := {arch.X86_64: arch.X86, arch.AARCH64: arch.ARM}.get(native):
        rules.add_arch(narrow)  # 32-bit programs run, under the same rules

    def refuse(name: str, code: int, *conditions: object) -> None:
        try:
            number = seccomp.resolve_syscall(native, name)
        except ValueError:
            number = -1
        if number != -1:  # an older libseccomp lacks the newest names
            rules.add_rule(seccomp.ERRNO(code), number, *conditions)

    for name in DENIED:
        refuse(name, errno.EPERM)
    for name in ABSENT:
        refuse(name, errno.ENOSYS)
    for name in ("clone", "unshare"):
        refuse(name, errno.EPERM, seccomp.Arg(0, seccomp.MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER))
    for request in (TIOCSTI, TIOCLINUX):  # the kernel ignores the upper half of the request
        refuse("ioctl", errno.EPERM, seccomp.Arg(1, seccomp.MASKED_EQ, 0xFFFFFFFF, request))
    for family in set(range(AF_NETLINK)).difference(SOCKET_FAMILIES):
        refuse("socket", errno.EAFNOSUPPORT, seccomp.Arg(0, seccomp.EQ, family))
    refuse("socket", errno.EAFNOSUPPORT, seccomp.Arg(0, seccomp.GT, AF_NETLINK))
    with os.fdopen(os.memfd_create("seccomp"), "rb") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
