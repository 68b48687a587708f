"""The variables that a sandbox's commands start with."""

import re
from collections.abc import Mapping

from agent.sandboxes.disk import HOME

BASICS = {
    "HOME": HOME,
    "USER": "sandbox",
    "LOGNAME": "sandbox",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "TMPDIR": "/tmp",
}


def extended(base: Mapping[str, str], added: Mapping[str, str]) -> dict[str, str]:
    """Both, where `$PATH` in the added PATH stands for the base's. No shell reads these values."""
    merged = {**base, **added}
    if "PATH" in added:
        merged["PATH"] = re.sub(
            r"\$PATH\b|\$\{PATH\}", lambda _: base.get("PATH", "/usr/bin:/bin"), added["PATH"]
        )
    return merged
