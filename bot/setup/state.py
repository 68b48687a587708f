"""Checks of what the bot keeps: its folder, its database and its keys."""

import asyncio
import os
import shutil
from pathlib import Path
from subprocess import DEVNULL

from agent.sandboxes.bubblewrap.filesystem import HIDDEN
from bot.config import Settings
from bot.errors import ConfigError, SaysoError
from bot.receipts.format import fingerprint
from bot.receipts.keys import Keys, signer_of
from bot.setup.checks import Check
from bot.store import Database, database_url
from bot.store.migrations import examine

LOW_DISK_BYTES = 1024**3


def check_files(settings: Settings) -> list[Check]:
    home = settings.home
    nearest = next(folder for folder in (home, *home.parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        fix = "Set SAYSO_HOME to a folder that this user may write to."
        checks = [Check("home", "failed", f"{nearest} is not a writable folder.", fix)]
    elif (free := shutil.disk_usage(nearest).free) < LOW_DISK_BYTES:
        fix = "Free some space: mirrors and workspaces live there."
        checks = [Check("home", "warning", f"{home} has only {free >> 20} MB free.", fix)]
    else:
        checks = [Check("home", "ok", f"{home}, with {free >> 30} GB free.")]
    files = (*settings.private_files(), Keys(settings).file)
    if settings.sandbox == "bubblewrap" and (seen := [str(file) for file in files if _is_shared(file)]):
        detail = f"Every sandbox sees /usr, and so {', '.join(seen)}."
        return [*checks, Check("secret files", "failed", detail, "Move that to /etc or /var/lib.")]
    if exposed := [str(file) for file in files if os.path.isfile(file) and file.stat().st_mode & 0o007]:  # noqa: PTH113
        detail = f"Every user of this machine may read {', '.join(exposed)}."
        checks.append(Check("secret files", "warning", detail, f"chmod 600 {' '.join(exposed)}"))
    return checks


def _is_shared(file: Path) -> bool:
    real = file.resolve()
    return real.is_relative_to("/usr") and not any(map(real.is_relative_to, HIDDEN))


async def check_commit_key(settings: Settings) -> list[Check]:
    """git signs through ssh-keygen, so that is what must be able to read the key."""
    name, key = "commit key", settings.commit_signing_key
    if key is None:
        return []
    if not shutil.which("ssh-keygen"):
        return [Check(name, "failed", "ssh-keygen is not installed.", "Install openssh-client.")]
    reading = await asyncio.create_subprocess_exec(
        "ssh-keygen", "-y", "-P", "", "-f", key, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
    )
    if await reading.wait():
        fix = "Set SAYSO_COMMIT_SIGNING_KEY to an SSH private key that has no passphrase and has mode 600."
        return [Check(name, "failed", f"ssh-keygen cannot use {key}.", fix)]
    return [Check(name, "ok", f"{key} can sign commits.")]


async def check_database(settings: Settings) -> list[Check]:
    url = database_url(settings.home, settings.database_url)
    if not settings.database_url and not os.path.exists(str(url.database)):  # noqa: PTH110
        return [
            Check("database", "ok", f"SQLite; `sayso serve` will make {url.database}."),
            _key(settings, None),
        ]
    database = Database(url)
    where = f"SQLite at {url.database}" if database.is_sqlite else f"Postgres at {url.host or 'a socket'}"
    try:
        problem, signer = await examine(database)
    except SaysoError as error:
        fix = (
            "Restore it from a backup, and check that this user may write to it."
            if database.is_sqlite
            else "Check SAYSO_DATABASE_URL, and that the server is up and the database exists."
        )
        return [Check("database", "failed", f"{where} cannot be read: {error}.", fix)]
    finally:
        await database.close()
    if problem:
        return [Check.from_error("database", problem, "")]
    return [Check("database", "ok", f"{where} answers."), _key(settings, signer)]


def _key(settings: Settings, signer: str | None) -> Check:
    keys, name = Keys(settings), "signing key"
    try:
        key = keys.for_chain(signer) if signer else keys.current()
    except ConfigError as error:
        return Check.from_error(name, error, "Restore the key from a backup.")
    if settings.database_url and not keys.configured:
        fix = "Before adding a worker, set SAYSO_SIGNING_KEY to the same key on all of them."
        return Check(name, "warning", "The key is kept on this machine alone.", fix)
    if key is None:
        return Check(name, "ok", f"`sayso serve` will make {keys.file}. Back it up.")
    role = "signs the receipts" if signer else "will sign the first receipt"
    return Check(name, "ok", f"The key {fingerprint(signer_of(key))} {role}.")
