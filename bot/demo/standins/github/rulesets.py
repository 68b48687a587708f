"""REST routes for a repository's rules. They all belong to one ruleset."""

from fnmatch import fnmatchcase

from aiohttp import web

from bot.demo.standins.github.records import Refusal
from bot.demo.standins.github.state import REPO, Handler, Request

RULESET = 1


async def list_rules(request: Request) -> web.Response:
    repo = request.repo("metadata")
    source = {"ruleset_source_type": "Repository", "ruleset_source": repo.name, "ruleset_id": RULESET}
    rules: list[dict[str, object]] = [
        {"type": rule} for pattern, rule in repo.rules if fnmatchcase(request["ref"], pattern)
    ]
    return request.page([rule | source for rule in (*rules, *repo.pattern_rules)])


async def get_ruleset(request: Request) -> web.Response:
    repo = request.repo("metadata")
    if int(request["id"]) != RULESET:
        raise Refusal(404, "Not Found")
    ruleset = {"id": RULESET, "name": "Rules", "source": repo.name, "enforcement": "active"}
    return web.json_response(
        ruleset | {"current_user_can_bypass": "always" if repo.app_bypasses else "never"}
    )


ROUTES: dict[str, Handler] = {
    f"GET {REPO}/rules/branches/{{ref}}": list_rules,
    f"GET {REPO}/rulesets/{{id}}": get_ruleset,
}
