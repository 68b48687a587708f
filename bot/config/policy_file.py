"""Loads `sayso.toml`, explains what is wrong with it, and follows its changes."""

import logging
import re
import time
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bot.config.files import UNDECODABLE, not_utf8, read_text
from bot.config.policy import Policy, SandboxPolicy
from bot.config.problems import config_error, explain
from bot.config.settings import DEFAULT_POLICY_FILE, Settings, load_settings
from bot.config.values import closest, names_a_secret
from bot.errors import ConfigError
from policies import mask

log = logging.getLogger(__name__)

# A file that has lost lines may be half written, so it is loaded only when unchanged for this long.
SETTLE_SECONDS = 1.0
EMPTY = "%s is empty, so the default policy applies: each requester approves their own cards."

_PASTED = str.maketrans("\u00a0", " ", "\u200b\ufeff")
# Valid strings and comments come first, so that nothing inside one is ever changed.
_SLIPS = re.compile(
    r"(?P<valid>\"{3}[\s\S]*?\"{3}|'{3}[\s\S]*?'{3}|\"(?:\\.|[^\"\\\n])*\"|'[^'\n]*'|#.*)"
    r"|[“”\"](?P<text>[^“”\"\n]*)[“”\"]|[‘’'](?P<literal>[^‘’'\n]*)[‘’']"
    r"|(?i:(?<=repos\.))(?P<repo>[\w.-]+/[\w.-]+)|[\u00a0\u200b\ufeff]"
)


def load_policy(path: Path | None = None, settings: Settings | None = None) -> Policy:
    """The policy in a file, such as `settings.config`. Only the default file may be absent.

    `[sandbox]` is checked against the settings, which are loaded if they are needed and not given.
    """
    path = path or DEFAULT_POLICY_FILE
    return parse_policy(_read(path) or "", path, settings)


def parse_policy(text: str, path: Path = DEFAULT_POLICY_FILE, settings: Settings | None = None) -> Policy:
    try:
        policy = Policy.model_validate(_parse_toml(text, path))
    except ValidationError as error:
        problems = [mask(_describe(each)) for each in error.errors()]
        raise config_error(f"{path} is not valid:", problems) from None
    sandbox = policy.sandbox
    if (sandbox.mounts or sandbox.env) and (leaks := list(_leaks(sandbox, settings or load_settings()))):
        raise config_error(f"{path} would put a secret in the sandbox:", leaks)
    return policy


class PolicyFile:
    """The current policy. Creating one raises ConfigError; later errors keep the last good policy."""

    def __init__(self, path: Path | None = None, settings: Settings | None = None) -> None:
        self.path = path or DEFAULT_POLICY_FILE
        self._settings = settings
        self._text = _read(self.path)
        self._policy = parse_policy(self._text or "", self.path, settings)
        self._stamp: tuple[int, ...] | None = None
        self._problem: str | None = None
        self._names: Mapping[str, Sequence[str]] = {}
        if self._text is not None and not self._policy.model_fields_set:
            log.warning(EMPTY, self.path)

    @property
    def current(self) -> Policy:
        """Costs one `stat` unless the file has changed."""
        self._refresh()
        return self._policy

    @property
    def problem(self) -> str | None:
        """Why the file on disk is not the policy in force; None when it is."""
        self._refresh()
        return self._problem

    def follow(self, names: Mapping[str, Sequence[str]]) -> None:
        """As `Policy.follow`, for this policy and those that are loaded later."""
        self._names = names
        self._policy.follow(names)

    def _refresh(self) -> None:
        try:
            stat = self.path.stat()
        except OSError:
            stamp: tuple[int, ...] = ()
            fresh = False
        else:
            stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            fresh = abs(time.time() - stat.st_mtime) < SETTLE_SECONDS
        if stamp == self._stamp:
            return
        # File times are coarse, so a fresh file can change again and keep its stamp.
        self._stamp = None if fresh else stamp
        try:
            self._reload(fresh)
        except ConfigError as error:
            if str(error) != self._problem:
                log.error("The policy file was not reloaded; the previous policy stays in force. %s", error)
            self._problem = str(error)

    def _reload(self, fresh: bool) -> None:
        text = _read(self.path)
        if text != self._text:
            if text is None:
                raise ConfigError(f"{self.path} is gone. Put it back, or restart Sayso for the defaults.")
            policy = parse_policy(text, self.path, self._settings)
            if self._policy.model_fields_set and not policy.model_fields_set:
                raise ConfigError(f"{self.path} is empty. Fill it in, or restart Sayso for the defaults.")
            # The first half of a file is often valid TOML, only without its approvers.
            if fresh and text.count("\n") < (self._text or "").count("\n"):
                self._problem = f"{self.path} has just lost lines and may be half written."
                return
            policy.follow(self._names)
            self._text, self._policy = text, policy
            log.info("Reloaded the policy from %s (digest %s).", self.path, policy.digest[:12])
        self._problem = None


def _read(path: Path) -> str | None:
    try:
        return read_text(path)
    except FileNotFoundError:
        if path == DEFAULT_POLICY_FILE and not path.is_symlink():
            return None
        raise ConfigError(
            f"The policy file {path} does not exist. Correct SAYSO_CONFIG, or run `sayso init` to write it."
        ) from None


def _correct(slip: re.Match[str]) -> str:
    """Straightens curly quotes, quotes a bare repository name, and drops invisible characters."""
    if slip.lastgroup in ("valid", None):
        return slip["valid"] or slip[0].translate(_PASTED)
    quote = "'" if slip.lastgroup == "literal" else '"'
    return f"{quote}{slip[str(slip.lastgroup)]}{quote}"


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Strict TOML first, so that a valid file is never reinterpreted; then with common slips corrected."""
    # Each invalid byte is tagged with its line, to tell one in a setting from one in a comment.
    lines = enumerate(text.split("\n"), 1)
    text = "\n".join(line.replace(UNDECODABLE, f"{UNDECODABLE}{number} ") for number, line in lines)
    failure: Exception | None = None
    for attempt in (text, _SLIPS.sub(_correct, text)):
        try:
            table = tomllib.loads(attempt)
            if undecodable := re.search(rf"{UNDECODABLE}(\d+) ", str(table)):
                raise not_utf8(path, int(undecodable[1]))
            return table
        except ValueError as error:
            failure = error
        except RecursionError:
            raise ConfigError(f"{path} is nested too deeply. No setting needs over five levels.") from None
    repeated = re.search("twice|overwrite|redefine|duplicate", str(failure), re.I)
    advice = (
        "Each section and each key may appear only once."
        if repeated
        else 'Write each setting as key = value, with text in quotes: preset = "strict", idle_sleep = "15m".'
    )
    raise ConfigError(f"{path} is not valid TOML: {mask(str(failure))}. {advice}")


def _describe(error: ErrorDetails) -> str:
    location = [part for part in error["loc"] if part != "[key]"]
    name = _dotted(location) or "The file"
    if error["type"] == "extra_forbidden":
        return f"{name} is not a setting. {_suggest(location)}"
    sentence = explain(error)
    return f"{name} {sentence}" if sentence[0].islower() else f"{name}: {sentence}"


def _dotted(location: Sequence[str | int]) -> str:
    parts = (
        f"[{part + 1}]" if isinstance(part, int) else f".{part}" if part.isidentifier() else f".{part[:80]!r}"
        for part in location
    )
    return "".join(parts).removeprefix(".").replace("'", '"')


def _suggest(location: Sequence[str | int]) -> str:
    model: type[BaseModel] = Policy
    key, parts = str(location[-1]), iter(location[:-1])
    for part in parts:
        field = model.model_fields[str(part)].annotation
        model = model_in(field) or model
        if get_origin(field) in (dict, tuple):
            next(parts, None)  # the name or position of one entry in a table of them
    homes = [f"[{section}]" for section, keys in sections().items() if key in keys]
    if guess := closest(key, model.model_fields, cutoff=0.8 if homes else 0.6):
        return f"Did you mean {guess}?"
    if homes:
        return f"It belongs under {' or '.join(homes)}."
    return f"The settings there are {', '.join(model.model_fields)}."


def model_in(annotation: Any) -> type[BaseModel] | None:
    """The model that a field holds, alone or in a table of them."""
    if not get_args(annotation):
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(model_in, get_args(annotation))), None)


def sections() -> dict[str, list[str]]:
    """Each section's keys, by the section's heading."""
    found = {}
    for prefix, parent in (("", Policy), ("sandbox.", SandboxPolicy)):
        for name, field in parent.model_fields.items():
            if model := model_in(field.annotation):
                heading = name if field.annotation is model else f"{name}.NAME"
                found[prefix + heading] = list(model.model_fields)
    return found


def _leaks(sandbox: SandboxPolicy, settings: Settings) -> Iterator[str]:
    home = settings.home.resolve()
    for mount in sandbox.mounts:
        real = mount.resolve()
        if real.is_relative_to(home) or home.is_relative_to(real):
            yield f"sandbox.mounts: {mount} overlaps SAYSO_HOME ({home}). Mount only a toolchain's folder."
        for file in settings.private_files():
            if file.resolve().is_relative_to(real):
                yield f"sandbox.mounts: {mount} holds {file}. Mount a narrower folder, or move that file."
    for name, value in sandbox.env.items():
        made_up = len(value) < 8 or re.search(r"(?<![a-z])(?:test|dummy|fake|example)", value, re.I)
        if mask(value, settings.secrets()) != value or (names_a_secret(name) and not made_up):
            yield f"sandbox.env.{name} looks like a secret, and the model can read it there. Remove it."
