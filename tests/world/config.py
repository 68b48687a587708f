"""A world's sayso.toml: the samples' settings, with a test's own laid over them."""

import json
import tomllib

from tests.world.samples import CHANNEL, LOGINS, REPO, SHARED_CHANNEL

SAMPLE = {"users": LOGINS, "channels": {CHANNEL: {"repo": REPO}, SHARED_CHANNEL: {"repo": REPO}}}


def merged(base, changes):
    """`changes` is TOML text or a dictionary, in which None removes a key."""
    result = dict(base)
    for key, value in (tomllib.loads(changes) if isinstance(changes, str) else changes).items():
        result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


def as_toml(table, separator="\n"):
    return separator.join(f"{_value(key)} = {_value(value)}" for key, value in table.items())


def _value(value):
    if isinstance(value, dict):
        return "{" + as_toml(value, ", ") + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
