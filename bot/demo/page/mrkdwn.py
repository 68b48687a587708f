"""Slack's mrkdwn as HTML. Every character that is not markup is escaped."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from bot.demo.standins.slack.records import unescape

# Plain symbols, since many Linux machines have no emoji font.
EMOJI = {
    "eyes": "◕◕",
    "hourglass": "◷",
    "hourglass_flowing_sand": "◷",
    "leftwards_arrow_with_hook": "↩",
    "link": "↗",
    "no_entry_sign": "⊘",
    "warning": "⚠",
    "white_check_mark": "✓",
    "x": "✗",
}
TAGS = {"*": "strong", "_": "em", "~": "del"}
INLINE = re.compile(
    r"`(?P<code>[^`\n]+)`"
    r"|<(?P<target>[^<>|]+)(?:\|(?P<label>[^<>]*))?>"
    r"|(?<![^\W_])(?P<mark>[*_~])(?=\S)(?P<marked>[^\n]{1,3000}?)(?<=\S)(?P=mark)(?![^\W_])"
    rf"|:(?P<emoji>{'|'.join(EMOJI)}):"
)


@dataclass(frozen=True)
class Mrkdwn:
    name_of: Callable[[str], str]
    local_address: Callable[[str], str | None]
    """The place on this page that shows what a link points to, if there is one."""

    def __call__(self, text: str) -> Markup:
        pieces = re.split(r"(?s)\n?```\n?(.+?)\n?```\n?", text)
        return Markup().join(
            Markup('<pre tabindex="0">{}</pre>').format(unescape(piece)) if index % 2 else self._prose(piece)
            for index, piece in enumerate(pieces)
        )

    def link(self, url: str, label: str) -> Markup:
        if local := self.local_address(url):
            return Markup('<a href="{}">{}</a>').format(local, label)
        if not url.startswith(("http://", "https://")):
            return Markup.escape(label)
        return Markup('<a href="{}" target="_blank" rel="noreferrer">{}</a>').format(url, label)

    def _prose(self, text: str) -> Markup:
        html = Markup()
        for quoted, lines in groupby(text.split("\n"), lambda line: line.startswith("&gt;")):
            body = self._inline("\n".join(line[4:].lstrip() if quoted else line for line in lines))
            html += Markup("<blockquote>{}</blockquote>").format(body) if quoted else body
        return html

    def _inline(self, text: str) -> Markup:
        html, done = Markup(), 0
        for match in INLINE.finditer(text):
            html += unescape(text[done : match.start()]) + self._element(match)
            done = match.end()
        return html + unescape(text[done:])

    def _element(self, match: re.Match[str]) -> Markup:
        if match["code"]:
            return Markup("<code>{}</code>").format(unescape(match["code"]))
        if match["mark"]:
            return Markup("<{0}>{1}</{0}>").format(TAGS[match["mark"]], self._inline(match["marked"]))
        if match["emoji"]:
            return Markup('<span class="emoji {}" aria-hidden="true">{}</span>').format(
                match["emoji"], EMOJI[match["emoji"]]
            )
        target, label = unescape(match["target"]), unescape(match["label"] or match["target"])
        if target.startswith("@"):
            return Markup('<span class="mention">@{}</span>').format(self.name_of(target[1:]))
        return self.link(target, label)
