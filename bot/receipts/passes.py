"""Who may enter the viewer. A pass is sealed with the signing key, so any worker can check it."""

import base64
import hmac
import time
from dataclasses import dataclass
from urllib.parse import urlencode

from bot.receipts import Ledger

LIFETIME_SECONDS = 3600


@dataclass(frozen=True)
class Pass:
    """`user` is a Slack id, or None for the operator."""

    user: str | None
    expires_at: int

    def sealed(self, ledger: Ledger) -> str:
        who = "operator" if self.user is None else f"user:{self.user}"
        claim = _encode(f"{self.expires_at} {who}".encode())
        return f"{claim}.{_encode(ledger.seal(claim.encode()))}"


def viewer_link(
    ledger: Ledger, base_url: str, user: str | None, *, thread: str | None = None, receipt: str | None = None
) -> str:
    """Whoever has the link sees what `user` may, for an hour: send it privately. None is the operator."""
    token = Pass(user, int(time.time()) + LIFETIME_SECONDS).sealed(ledger)
    query = {"token": token, "thread": thread, "receipt": receipt}
    return f"{base_url.rstrip('/')}/receipts/enter?{urlencode({k: v for k, v in query.items() if v})}"


def read_pass(ledger: Ledger, token: str) -> Pass | None:
    """None if it is forged, expired, or from before the key was rotated."""
    claim, _, seal = token.partition(".")
    if not token.isascii() or not hmac.compare_digest(seal, _encode(ledger.seal(claim.encode()))):
        return None
    expires_at, _, who = base64.urlsafe_b64decode(claim + "==").decode().partition(" ")
    if int(expires_at) <= time.time():
        return None
    return Pass(None if who == "operator" else who.removeprefix("user:"), int(expires_at))


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
