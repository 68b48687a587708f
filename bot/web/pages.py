"""Renders templates, with the headers that every page carries."""

import asyncio
import base64
import hashlib
from importlib.resources import files
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bot.receipts.receipt import visible, web_address


class Pages:
    def __init__(self) -> None:
        style = files("bot.web").joinpath("templates/style.css").read_text(encoding="utf-8")
        style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        self.headers = {
            "Content-Security-Policy": (
                f"default-src 'none'; style-src 'sha256-{style_hash}'; form-action 'self'; "
                "base-uri 'none'; frame-ancestors 'none'"
            ),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "X-Robots-Tag": "noindex, nofollow, noarchive",
            "Cross-Origin-Resource-Policy": "same-origin",
        }
        self._templates = Environment(
            loader=PackageLoader("bot.web"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals["style"] = Markup(style)
        self._templates.filters["visible"] = lambda text: visible(str(text), keep="\n\t")
        self._templates.filters["web_address"] = web_address

    async def html(self, template: str, status: int = 200, **values: Any) -> web.Response:
        text = await asyncio.to_thread(lambda: self._templates.get_template(template).render(values))
        return self.text(text, "text/html", status)

    async def notice(self, status: int, title: str, advice: str) -> web.Response:
        return await self.html("notice.html", status, title=title, advice=advice)

    def text(self, text: str, content_type: str, status: int = 200) -> web.Response:
        body = text.encode(errors="replace")
        return web.Response(
            body=body, status=status, content_type=content_type, charset="utf-8", headers=self.headers
        )
