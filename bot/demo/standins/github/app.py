"""The GitHub App: its key, its permissions, and the tokens minted for it."""

import base64
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from bot.demo.standins.clock import Clock
from bot.demo.standins.github.records import Refusal

LEVELS = {"read": 1, "write": 2}
TOKEN_LIFE = 3600


def new_private_key() -> str:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(pem, form, serialization.NoEncryption()).decode()


def covers(granted: dict[str, str], name: str, level: str) -> bool:
    return level in LEVELS and LEVELS.get(granted.get(name, ""), 0) >= LEVELS[level]


@dataclass
class Token:
    value: str = field(repr=False)
    repositories: list[str]
    """Full names."""
    permissions: dict[str, str]
    """What it may do: what was asked for, and the `metadata: read` that every token has."""
    minted_at: float
    expires_at: float
    revoked: bool = False

    @property
    def can_write(self) -> bool:
        return "write" in self.permissions.values()


class App:
    def __init__(self, clock: Clock, private_key: str | None) -> None:
        self.id = 4242
        self.slug = "sayso"
        self.client_id = "Iv23standin"
        self.owner, self.owner_type = "acme", "Organization"
        self.device_flow = True
        self.permissions = {
            "metadata": "read",
            "contents": "write",
            "pull_requests": "write",
            "checks": "read",
            "statuses": "read",
            "actions": "write",
            "issues": "write",
        }
        self.tokens: list[Token] = []
        self._by_value: dict[str, Token] = {}
        self._clock = clock
        self._given_key = private_key

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"

    @cached_property
    def private_key(self) -> str:
        return self._given_key or new_private_key()

    @cached_property
    def _public_key(self) -> Any:
        pem = self.private_key.encode()
        return serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True).public_key()

    def verify(self, credential: str) -> None:
        """Accept the App's own JWT and nothing else."""
        try:
            checks: Any = {"verify_exp": False, "verify_iat": False, "require": ["exp", "iat", "iss"]}
            claims = jwt.decode(credential, self._public_key, ["RS256"], options=checks)
        except jwt.PyJWTError:
            raise Refusal(401, "A JSON web token could not be decoded") from None
        now = self._clock.now()
        if str(claims["iss"]) not in (str(self.id), self.client_id):
            raise Refusal(404, "Integration not found")
        if claims["iat"] > now + 1:
            raise Refusal(401, "'Issued at' claim ('iat') must be an Integer representing a time in the past")
        if claims["exp"] <= now:
            raise Refusal(401, "'Expiration time' claim ('exp') must be a numeric value in the future")
        if claims["exp"] > now + 601:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")

    def mint(self, repositories: list[str], permissions: dict[str, str] | None) -> Token:
        permissions = permissions or self.permissions
        if not all(covers(self.permissions, name, level) for name, level in permissions.items()):
            raise Refusal(422, "The permissions requested are not granted to this installation.")
        value = f"ghs_{self.id}_" + ".".join(secrets.token_urlsafe(size) for size in (27, 290, 64))
        now = self._clock.now()
        token = Token(value, repositories, {"metadata": "read", **permissions}, now, now + TOKEN_LIFE)
        self.tokens.append(token)
        self._by_value[value] = token
        return token

    def minted(self, credential: str) -> Token | None:
        return self._by_value.get(credential)

    def token(self, credential: str) -> Token:
        token = self.minted(credential)
        if token is None or token.revoked or token.expires_at <= self._clock.now():
            raise Refusal(401, "Bad credentials")
        return token


def credential_in(header: str) -> str:
    """The secret in an Authorization header, in any of the forms that GitHub takes."""
    scheme, _, value = header.partition(" ")
    if scheme.lower() != "basic":
        return value if scheme.lower() in ("bearer", "token") else ""
    try:
        return base64.b64decode(value).decode().partition(":")[2]
    except ValueError:
        return ""
