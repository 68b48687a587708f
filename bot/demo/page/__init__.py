"""The demo's one page. The server renders its parts, and a small script swaps in those that change."""

from bot.demo.page.server import Page

__all__ = ["Page"]
