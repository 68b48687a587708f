"""One request that changes the token's repository."""

from collections.abc import Mapping
from typing import Any

from github_ops.api import Rejected
from github_ops.errors import MissingPermission
from github_ops.tokens import PERMISSIONS, Token


async def send(token: Token, method: str, path: str, request: Mapping[str, Any] | None = None) -> Any:
    try:
        return await token.api.write(f"/repos/{token.repo}{path}", token, request, method)
    except Rejected as error:
        if "not accessible by integration" in error.detail:
            raise MissingPermission(token.repo, *next(iter(PERMISSIONS[token.operation].items()))) from None
        raise
