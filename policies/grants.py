"""What "Approve for this run" remembers. Each grant is a text that completes "Sayso may ...".

An effect that names no grant can only be remembered as the exact call that had it.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from policies.effects import HOME, is_literal

MAX_GRANT = 200  # characters; a card shows each one whole
_EXACT = "repeat this exact call"
_REACH = "reach "
# In these, each subfolder belongs to a different program or person.
_SHARED = re.compile(
    r"/(var/(lib|log|run|spool|cache)|usr/(share|lib)|etc|usr|var|opt|srv|home|mnt|run|lib)/[^/]+"
)


def exact(tool: str, arguments: Mapping[str, Any], workspace: str) -> str:
    text = {"bash": arguments.get("command"), "python": arguments.get("code")}.get(tool, arguments)
    call = json.dumps([tool, text, workspace], sort_keys=True, default=str)
    return f"{_EXACT} ({hashlib.sha256(call.encode()).hexdigest()})"


def reach(host: str) -> str:
    return _REACH + host


def named(verb: str, subject: str) -> tuple[str, ...]:
    """No grant, if the subject is not fully known or a card could not show it faithfully."""
    text = f"{verb} {subject.replace(HOME, '~')}"
    return (text,) if is_literal(text) and text.isprintable() and len(text) <= MAX_GRANT else ()


def write_under(path: str) -> tuple[str, ...]:
    """For a path outside the workspace: the folder of the program or data that it belongs to."""
    top = "/" + path.split("/")[1]
    if top in ("/", "/dev", "/proc", "/sys", "/boot"):
        return ()
    folder = shared[0] if (shared := _SHARED.match(path)) else top
    return () if re.search(r"[*?\[]", folder) else named("write to", folder)


def describe(grants: Iterable[str]) -> str:
    """The grants as one phrase, such as "run frobnicate; reach a.example, b.example"."""
    listed = list(grants)
    hosts = [grant.removeprefix(_REACH) for grant in listed if grant.startswith(_REACH)]
    others = [
        _EXACT if grant.startswith(_EXACT) else grant for grant in listed if not grant.startswith(_REACH)
    ]
    return "; ".join([*others, *([_REACH + ", ".join(hosts)] if hosts else [])])
