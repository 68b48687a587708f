"""The built-in knowledge of programs, read from the TOML files in `data`."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import resources
from typing import Any

from policies.programs import Program


@cache
def _entries() -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for file in sorted(
        resources.files("policies.shell").joinpath("data").iterdir(), key=lambda file: file.name
    ):
        for names, entry in tomllib.loads(file.read_text(encoding="utf-8")).items():
            for name in names.split():
                if name in entries:
                    raise ValueError(f"{name} is described twice, the second time in {file.name}.")
                entries[name] = entry
    return entries


def built_in_names() -> list[str]:
    return sorted(_entries())


@lru_cache(maxsize=4096)
def built_in(name: str) -> Program | None:
    entry = _entries().get(name)
    return None if entry is None else Program.model_validate(entry)


def usual_name(name: str, extra: Mapping[str, Program]) -> str:
    """`python3.12` is `python`, `gcc-14` and `arm-none-eabi-gcc` are `gcc`, and `mkfs.ext4` is `mkfs`."""
    if name in extra or name in _entries():
        return name
    shorter = "mkfs" if name.startswith("mkfs.") else re.sub(r"-?\d[\d.]{0,8}$", "", name)
    shorter = re.sub(r"^\w+(-\w+)?-(linux-\w+|none-\w+|elf|mingw32)-", "", shorter)
    return shorter if shorter in _entries() else name
