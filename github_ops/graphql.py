"""GitHub's GraphQL API, for the few things that REST cannot do."""

from collections.abc import Mapping
from typing import Any

from github_ops.api import Api
from github_ops.errors import RateLimited, Refused, Uncertain


def url(api: Api) -> str:
    """Enterprise Server has REST at /api/v3 and GraphQL at /api/graphql."""
    return f"{api.url.removesuffix('/v3')}/graphql"


def data_of(answer: Mapping[str, Any]) -> Any:
    """GraphQL reports errors with status 200. One with no type is a failure inside GitHub."""
    if not (errors := answer.get("errors")):
        return answer["data"]
    kinds = {error.get("type") for error in errors}
    said = "; ".join(error.get("message", "") for error in errors)[:500]
    if "RATE_LIMITED" in kinds:
        raise RateLimited(60)
    if None in kinds:
        raise Uncertain(f"GitHub failed: {said}")
    raise Refused(f"GitHub refused the request: {said}")
