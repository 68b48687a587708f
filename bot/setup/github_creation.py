"""Creates the GitHub App by the manifest flow, through a page on loopback."""

import asyncio
import json
import secrets
from collections.abc import Callable
from html import escape
from urllib.parse import quote

from aiohttp import web

from bot.config import Settings
from bot.errors import SaysoError
from bot.setup.permissions import RECOMMENDED, REQUIRED, permissions_for, spelled
from github_ops.errors import GitHubError
from github_ops.onboarding import CreatedApp, convert_manifest
from github_ops.tokens import OPTIONAL, PERMISSIONS, Operation

WAIT_SECONDS = 3600  # as long as GitHub's own code lasts

_PAGE = """<!doctype html>
<meta charset="utf-8"><title>Create Sayso's GitHub App</title>
<body style="font: 1.1rem system-ui; max-width: 36rem; margin: 4rem auto; padding: 0 1rem">
<h1>Create Sayso's GitHub App</h1>
<p>It will be private, have no webhook, and ask for: {permissions}.</p>
<p>These are up to you, and can be changed later in the App's settings:</p>
<ul>{choices}</ul>
<form method="post" action="{action}">
<input type="hidden" name="manifest" value="{manifest}">
<button style="font: inherit; padding: .5rem 1rem">Continue to GitHub</button>
</form>
"""


async def create_app(
    settings: Settings,
    organisation: str,
    *,
    port: int,
    on_ready: Callable[[str], None],
    on_created: Callable[[CreatedApp], None],
) -> CreatedApp:
    """`on_ready` gets the address to open. `on_created` must save the key: GitHub gives it only once."""
    state = secrets.token_urlsafe(24)
    created: asyncio.Future[CreatedApp] = asyncio.get_running_loop().create_future()

    async def form(request: web.Request) -> web.Response:
        named = request.query.get("with", ",".join(RECOMMENDED)).split(",")
        chosen = {operation for operation in OPTIONAL if operation in named}
        page = _form_page(settings.github_server_url, organisation, f"{origin}/created", state, chosen)
        return web.Response(text=page, content_type="text/html")

    async def come_back(request: web.Request) -> web.Response:
        # Any web page can send the browser here, with the code of an App that someone else controls.
        if created.done() or not secrets.compare_digest(
            request.query.get("state", "").encode(), state.encode()
        ):
            raise web.HTTPForbidden(text="This is not the link that `sayso init` is waiting for.")
        try:
            app = await convert_manifest(request.query.get("code", ""), settings.github_api_url)
            on_created(app)
        except (GitHubError, SaysoError) as error:
            created.set_exception(error)
            raise web.HTTPBadGateway(text=str(error)) from None
        created.set_result(app)
        raise web.HTTPFound(f"{app.url}/installations/new")

    application = web.Application()
    application.add_routes([web.get(f"/{state}", form), web.get("/created", come_back)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise SaysoError(
                f"Cannot listen on port {port}: {error.strerror}. Give another --port."
            ) from None
        origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        on_ready(f"{origin}/{state}")
        async with asyncio.timeout(WAIT_SECONDS):
            return await created
    except TimeoutError:
        raise SaysoError("GitHub did not send the App within an hour. Run `sayso init` again.") from None
    finally:
        await runner.cleanup()


def _form_page(server: str, organisation: str, redirect: str, state: str, chosen: set[Operation]) -> str:
    manifest = {
        "name": f"Sayso {organisation[:20] or secrets.token_hex(2)}",  # unique on GitHub, at most 34 long
        "description": "Opens the pull requests that people approve in Slack.",
        "url": f"{server}/{organisation}",
        "redirect_url": redirect,
        "public": False,
        "default_permissions": permissions_for([*REQUIRED, *chosen]),
    }
    owner = f"/organizations/{quote(organisation)}" if organisation else ""
    return _PAGE.format(
        permissions=escape(spelled(permissions_for(REQUIRED))),
        choices="".join(_choice(operation, chosen) for operation in OPTIONAL),
        action=escape(f"{server}{owner}/settings/apps/new?state={state}"),
        manifest=escape(json.dumps(manifest)),
    )


def _choice(operation: Operation, chosen: set[Operation]) -> str:
    state, link = ("Included", "Leave out") if operation in chosen else ("Left out", "Include")
    return (
        f"<li><b>{state}</b>: <code>{spelled(PERMISSIONS[operation])}</code>, "
        f"to {escape(OPTIONAL[operation])}. "
        f'<a href="?with={",".join(sorted(chosen ^ {operation}))}">{link}</a></li>'
    )
