"""The REST route for one branch: who committed last, and whether it is protected."""

from fnmatch import fnmatchcase

from aiohttp import web

from bot.demo.standins.github.records import Refusal
from bot.demo.standins.github.state import REPO, Handler, Request


async def get_branch(request: Request) -> web.Response:
    """`protected` is true under a ruleset too. `protection.enabled` is classic protection alone."""
    repo, name = request.repo("contents"), request["ref"]
    if not (sha := (await repo.branches()).get(name)):
        raise Refusal(404, "Branch not found")
    login, email, tree, message = (await repo.git("log", "-1", "--format=%an%n%ae%n%T%n%B", sha)).split(
        "\n", 3
    )
    account = request.state.add_user(login) if email == f"{login}@example.com" else None
    person, url = {"name": login, "email": email}, f"{repo.url}/commit/{sha}"
    details = {"author": person, "committer": person, "message": message, "tree": {"sha": tree, "url": url}}
    commit: dict[str, object] = {
        **dict.fromkeys(["url", "html_url", "comments_url"], url),
        **dict.fromkeys(["author", "committer"], account),
        "sha": sha,
        "node_id": f"C_{sha}",
        "commit": details | {"url": url, "comment_count": 0},
        "parents": [],
    }
    classic = any(fnmatchcase(name, pattern) for pattern in repo.protected)
    return web.json_response(
        {
            "name": name,
            "commit": commit,
            "protected": classic or any(fnmatchcase(name, pattern) for pattern, _ in repo.rules),
            "protection": {"enabled": classic},
            "protection_url": url,
            "_links": {"html": url, "self": url},
        }
    )


ROUTES: dict[str, Handler] = {f"GET {REPO}/branches/{{ref}}": get_branch}
