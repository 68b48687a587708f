"""The chain and the key that the settings point to, for commands that run beside the bot. It blocks."""

from pathlib import Path

from bot.config import Settings
from bot.errors import ConfigError
from bot.receipts.keys import Keys, signer_of
from bot.receipts.stored import StoredChain

_SQLITE_FILE = "sayso.db"  # as in `bot.store`, which is too slow to import here


class Installation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.chain = StoredChain(settings.database_url or settings.home / _SQLITE_FILE)
        self._keys = Keys(settings)

    def own_key(self) -> str:
        """The private key's public half. Never the database's word: whoever rewrote that would choose it."""
        last = self._last_signer()
        if found := self._keys.after_rotation(last) if last else self._keys.current():
            return signer_of(found)
        raise ConfigError(
            f"There is no key here: {self._keys.file} does not exist. Set SAYSO_HOME, or SAYSO_SIGNING_KEY, "
            "as it is for `sayso serve`. To verify, you can give the public key with --key instead."
        )

    def current_key(self) -> tuple[str, bool]:
        """The chain's public key, and whether its private half is here to vouch for it."""
        last = self._last_signer()
        if last is None:
            return self.own_key(), True
        if self._keys.after_rotation(last):
            return signer_of(self._keys.for_chain(last)), True
        return last, False

    def _last_signer(self) -> str | None:
        if isinstance(self.chain.location, Path) and not self.chain.location.exists():
            return None
        head = self.chain.head()
        return head[1] if head else None
