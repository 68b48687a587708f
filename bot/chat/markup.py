"""Keeping text as text in mrkdwn: what Slack would act on, and what a reader would not see."""

import re
import unicodedata

ZERO_WIDTH_SPACE = "\u200b"

_BEYOND_ASCII = re.compile(r"[^\n\t -~]")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp", "Zs"})
# Letters and marks that draw nothing: fillers, the blank Braille cell and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u2800\u3164\uffa0\ufe00-\ufe0f\U000e0000-\U000e0fff]"
)
_MISLEADING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape(text: str) -> str:
    """Disarms mentions and links. A bare `@here` also needs `verbatim: true` on its text object."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def visible(text: str) -> str:
    """Writes out each control, direction, zero-width or odd space character, as in ⟨U+202E⟩.

    Newlines and tabs stay.
    """

    def show(match: re.Match[str]) -> str:
        character, before = match[0], text[match.start() - 1 : match.start()]
        if character == "\ufe0f" and before and unicodedata.category(before) == "So":
            return character  # part of an emoji
        hidden = unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANK.match(character)
        return _code_point(match) if hidden else character

    return _BEYOND_ASCII.sub(show, text)


def readable(text: str) -> str:
    """`visible` for prose: it keeps the joiners and spaces that emoji and many scripts need."""
    return _MISLEADING.sub(_code_point, text)


def without_fences(text: str) -> str:
    """Slack has no escape for three backticks, so they are kept apart."""
    return re.sub("`{3,}", lambda run: ZERO_WIDTH_SPACE.join(run[0]), text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip_markup(mrkdwn: str, limit: int) -> str:
    """Never cuts inside an escape, a link or a mention."""
    if len(mrkdwn) <= limit:
        return mrkdwn
    return re.sub(r"&\w{0,3}$|<[^<>]*$", "", mrkdwn[: limit - 1]) + "…"


def fit(text: str, limit: int) -> str:
    """Plain text as at most `limit` characters of mrkdwn."""
    return clip_markup(escape(text), limit)


def inline_code(text: str) -> str:
    """mrkdwn. Slack has no escape for a backtick, and ends the span at a new line."""
    return "`" + escape(visible(" ".join(text.replace("`", "'").split()))) + "`"


def _code_point(match: re.Match[str]) -> str:
    return f"⟨U+{ord(match[0]):04X}⟩"
