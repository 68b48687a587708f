"""The files that `sayso init` writes. Each answer is saved at once, so stopping loses nothing."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from bot.config import Settings, load_settings
from bot.config.env_file import read_env_file, with_variables
from bot.config.files import read_text
from bot.config.settings import ENV_FILE
from bot.config.values import clean
from bot.errors import ConfigError

_HEADING = "# Sayso's settings and secrets. Keep it out of git. docs/configuration.md lists every variable.\n"


def write_file(path: Path, text: str, mode: int) -> None:
    """Whole or not at all, and never readable by others on the way."""
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Run in a folder of your own.") from None


class SavedVariables:
    """`.env` under the environment, as `sayso serve` will see them."""

    def __init__(self, *, force: bool) -> None:
        self.kept: set[str] = set()  # where `.env` and the environment disagree
        self.shadowed: set[str] = set()  # typed here, over a value that the environment still has
        self._force = force
        self._environment = {name: clean(value) for name, value in os.environ.items()}
        self._file = {name.upper(): value for name, value in read_env_file(ENV_FILE).items()}
        load_settings()  # stops at a misspelt name, and exports the model provider's variables
        self.save({})  # finds out now, not once GitHub has given a key, that the folder is read-only

    def get(self, name: str) -> str:
        return self._environment.get(name) or self._file.get(name, "")

    def settings(self, trial: Mapping[str, str] | None = None) -> Settings:
        """The settings as they would be with `trial` saved."""
        given = {name: value for name, value in self._environment.items() if value}
        return load_settings({**given, **(trial or {})})

    def save(self, values: Mapping[str, str]) -> None:
        text = read_text(ENV_FILE) if ENV_FILE.exists() else _HEADING
        changed = {name: value for name, value in values.items() if self._file.get(name, "") != value}
        write_file(ENV_FILE, with_variables(text, changed), 0o600)
        self._file |= values
        self.shadowed |= {
            name for name, value in values.items() if self._environment.get(name, value) != value
        }
        self._environment |= {name: value for name, value in values.items() if name in self._environment}

    def adopt(self, values: Mapping[str, str]) -> None:
        """Saves values that nobody typed here, but not over different ones."""
        clashing = {name for name, value in values.items() if self._file.get(name, "") not in ("", value)}
        self.kept |= set() if self._force else clashing
        self.save({name: value for name, value in values.items() if self._force or name not in clashing})

    def from_environment(self, names: Iterable[str]) -> dict[str, str]:
        return {name: value for name in names if (value := self._environment.get(name))}
