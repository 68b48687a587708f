"""Why bubblewrap did not start, and what can be done about it."""

import sys
from pathlib import Path

OTHERS = (
    "Or use another sandbox: `container`, `daytona` or `coder`, or `host`, which has no isolation "
    "(set SAYSO_SANDBOX, or pass that class to Agent)."
)
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
NAMESPACE_ERRORS = ("namespace", "uid map", "RTM_NEW", "slave", "mount", "pivot_root", "Failed to unshare")


def not_available(platform: str = sys.platform) -> str:
    if platform != "linux":
        system = {"darwin": "macOS", "win32": "Windows"}.get(platform, platform)
        return f"bubblewrap needs Linux, and this is {system}. Run in a Linux virtual machine. {OTHERS}"
    return (
        "bubblewrap is not installed: there is no `bwrap` on PATH. Install it with "
        f"`apt install bubblewrap`, `dnf install bubblewrap` or `pacman -S bubblewrap`. {OTHERS}"
    )


def apparmor_restricts() -> bool:
    try:
        return APPARMOR_SWITCH.read_text().strip() == "1"
    except OSError:
        return False


def in_container() -> bool:
    return Path("/.dockerenv").exists() or Path("/run/.containerenv").exists()


def explain(said: str, *, apparmor: bool, container: bool) -> str:
    """`said` is what the failed start printed."""
    if "source path" in said or "Cannot give up root" in said:
        advice = (
            "The sandbox's user cannot reach one of its folders or mounts. Run as an ordinary user who can, "
            "or open the folders above it with `chmod o+x`."
        )
    elif "Can't mkdir" in said or "Can't create" in said:
        advice = "A mount has no place inside. Give it a path that is not within /usr or another mount."
    elif not any(sign in said for sign in NAMESPACE_ERRORS):
        advice = "Check that `bwrap`, `bash` and `python3` from the system's packages work."
    elif container:
        advice = (
            "This container may not make namespaces. With Docker, add `--security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    elif apparmor:
        advice = (
            "AppArmor restricts user namespaces here. Give bwrap an AppArmor profile that allows `userns`, "
            "or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    else:
        advice = (
            "The kernel refuses user namespaces. Set the sysctl `user.max_user_namespaces` above 0 and, "
            "if present, `kernel.unprivileged_userns_clone` to 1. A systemd unit must allow them too."
        )
    return f"{said.rstrip('.')}.\n{advice} {OTHERS}"
