"""Where the private key is kept, and how it is found again after a rotation or a crash."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import webencodings
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bot.errors import ConfigError
from bot.receipts.format import fingerprint, key_text

if TYPE_CHECKING:
    from bot.config import Settings

KEY_FILE = "signing-key.pem"


def signer_of(key: Ed25519PrivateKey) -> str:
    return key_text(key.public_key())


class Keys:
    """The key named by SAYSO_SIGNING_KEY, else the one in the home folder. Its methods block."""

    def __init__(self, settings: "Settings") -> None:
        self._pem = settings.signing_key
        self._named_file = settings.sources.signing_key_file
        self.configured = bool(self._pem)
        self.file = settings.home / KEY_FILE

    def current(self) -> Ed25519PrivateKey | None:
        if self._named_file and self._named_file.is_file():  # it may have been replaced since the start
            return read_key(self._named_file)
        if self.configured:
            return _parse(self._pem.encode(), "SAYSO_SIGNING_KEY")
        return read_key(self.file) if self.file.exists() else None

    def for_new_chain(self) -> Ed25519PrivateKey:
        return self.current() or make_key(self.file)

    def after_rotation(self, signer: str) -> Ed25519PrivateKey | None:
        """The current key, once a rotation to `signer` that was recorded but cut short is finished."""
        if not self.configured:
            try:
                with suppress(FileNotFoundError):  # there was none, or another process finished it
                    if self._staged(signer).exists():
                        self._staged(signer).replace(self.file)
            except OSError as error:
                raise ConfigError(f"{self.file} cannot be replaced: {error.strerror}.") from None
        return self.current()

    def for_chain(self, signer: str) -> Ed25519PrivateKey:
        """The private half of `signer`."""
        key = self.after_rotation(signer)
        if key is None:
            raise ConfigError(
                f"The receipts are signed with the key {fingerprint(signer)}, but {self.file} is missing and "
                "SAYSO_SIGNING_KEY is not set. A new key could not continue the chain. Restore that file "
                "from a backup, or set SAYSO_SIGNING_KEY to the key; all workers need the same one."
            )
        if signer_of(key) != signer:
            source = "SAYSO_SIGNING_KEY" if self.configured else self.file
            raise ConfigError(
                f"The receipts are signed with the key {fingerprint(signer)}, but {source} holds "
                f"{fingerprint(signer_of(key))}, which is another key or a retired one. Set "
                "SAYSO_SIGNING_KEY to the chain's current key on every worker, and restart them."
            )
        return key

    def stage(self, key: Ed25519PrivateKey) -> None:
        """Puts a new key where `after_rotation` will look once the chain names it."""
        _write_once(self._staged(signer_of(key)), key)

    def _staged(self, signer: str) -> Path:
        return self.file.with_name(f"signing-key.{fingerprint(signer)}.pem")


def read_key(path: Path) -> Ed25519PrivateKey:
    try:
        with path.open("rb") as file:
            return _parse(webencodings.decode(file.read(65536), "utf-8")[0].encode(), str(path))
    except OSError as error:
        raise ConfigError(f"The signing key {path} cannot be read: {error.strerror}.") from None


def make_key(path: Path) -> Ed25519PrivateKey:
    """The key at `path`, made if absent. Of several processes that race, all get the same one."""
    if not path.exists():
        _write_once(path, Ed25519PrivateKey.generate())
    return read_key(path)


def _parse(pem: bytes, where: str) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = serialization.load_pem_private_key(pem, password=None)
        if isinstance(key, Ed25519PrivateKey):
            return key
    raise ConfigError(
        f"{where} is not an Ed25519 private key in PEM form without a passphrase. Restore it from a backup; "
        "for a new chain, `openssl genpkey -algorithm ed25519` makes one."
    )


def _write_once(path: Path, key: Ed25519PrivateKey) -> None:
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".signing-key-") as file:  # mode 600
            file.write(pem)
            file.flush()
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                os.link(file.name, path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise ConfigError(f"The signing key cannot be written to {path}: {error.strerror}.") from None
