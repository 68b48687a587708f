"""Images pasted into bodies, which GitHub serves only at the signed addresses in a body's HTML."""

import re
from typing import Any

from aiohttp import web
from markdown_it import MarkdownIt

from bot.demo.standins.github.records import Refusal
from bot.demo.standins.github.state import Handler, Request

SIGNATURE = "signed"


def rendered(request: Request, answer: dict[str, Any]) -> web.Response:
    """The answer, with `body_html` if its media type was asked for."""
    if re.search(r"\.(full|html)\+json", request.http.headers.get("Accept", "")):
        html = MarkdownIt().render(answer["body"] or "")
        answer["body_html"] = re.sub(r"/user-attachments/assets/\d+", rf"\g<0>?jwt={SIGNATURE}", html)
    return web.json_response(answer)


async def download(request: Request) -> web.Response:
    image = request.state.images.get(request["id"])
    if image is None or request.http.query.get("jwt") != SIGNATURE or request.credential:
        raise Refusal(404, "Not Found")
    return web.Response(body=image)


ROUTES: dict[str, Handler] = {"GET /user-attachments/assets/{id}": download}
