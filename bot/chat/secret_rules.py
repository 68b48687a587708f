"""Kingfisher's maintained rules, for the hundreds of vendors' keys that `policies.secrets` does not know."""

from functools import cached_property
from typing import TYPE_CHECKING

from bot.config import Settings

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner


class SecretRules:
    """It only matches patterns: no finding is sent anywhere to be validated."""

    def __init__(self, settings: Settings) -> None:
        self._cache = settings.home / "secret-rules"

    def secrets_in(self, text: str) -> list[str]:
        """It blocks, for seconds when the rules are first compiled."""
        return [each.secret for each in self._scanner.scan(text.encode(errors="replace")) if each.visible]

    @cached_property
    def _scanner(self) -> "Scanner":
        from kingfisher_sdk import Rules, Scanner  # 35 MB, which a bot that never shares need not load

        return Scanner(Rules(cache_dir=self._cache), base64=False)
