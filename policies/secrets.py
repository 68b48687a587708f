"""Likely secrets in text. `mask` is eager, for what people see; `find` is sure, because it stops a publish.

`mask` covers only token characters: never a space, a quote, `$`, a bracket or an operator, and never a path
or a known program's name. So it cannot hide a command from the person who approves it. `mask_whole` is for
text that nobody approves. Every pattern has bounded backtracking, so the time is linear.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from policies import passwords
from policies.shell.knowledge import built_in, usual_name

MASK = "[masked]"
MIN_KNOWN = 6  # a shorter known secret would mask ordinary words
_MAX_KEY = 16_384  # characters searched beside a private key's marker
# One search holds Python's global lock, so long text is searched in overlapping windows.
_WINDOW = 65_536
_LONGEST_WINDOW = 16 * _WINDOW
_OVERLAP = 4096
_SEPARATOR = re.compile(r"[\s\"',;<>{}]")

# A kind, the text that the shape starts with, and the rest. The literal start lets the search skip ahead.
_SHAPES = (
    ("GitHub token", "gh", r"[pousr]_[A-Za-z0-9_]{20,}+(?>(?:[.-]++[A-Za-z0-9_]++)*)"),
    ("GitHub token", "github_pat_", r"\w{22,}+"),
    ("GitHub token", "eC1hY2Nlc3MtdG9rZW46", r"[A-Za-z0-9+/]{16,}+={0,2}"),  # "x-access-token:" in base64
    ("GitLab token", "gl", r"(?:pat|dt|rt|ptt|cbt)-[\w-]{20,}+(?>(?:\.\w++)*)"),
    ("Slack token", "xox", r"[abcdeprs](?:\.xox[bp])?-\d[A-Za-z0-9-]{9,}+"),
    ("Slack token", "xapp-", r"\d-[A-Za-z0-9-]{10,}+"),
    ("Slack webhook", "hooks.slack.com/", r"(?:services|workflows|triggers)/(?P<secret>[A-Za-z0-9/]{20,}+)"),
    ("AWS access key", "A", r"[KS]IA[A-Z0-9]{16}\b"),
    ("Anthropic key", "sk-ant-", r"[\w-]{20,}+"),
    ("OpenAI key", "sk-", r"(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}+|[A-Za-z0-9]{20,}+)"),
    ("Google key", "AIza", r"[\w-]{30,}+"),
    ("Google key", "GOCSPX-", r"[\w-]{20,}+"),
    ("Google token", "ya29.", r"[\w.-]{30,}+"),
    ("Stripe key", "sk_", r"(?:live|test)_[A-Za-z0-9]{16,}+"),
    ("Stripe key", "rk_", r"(?:live|test)_[A-Za-z0-9]{16,}+"),
    ("Stripe key", "whsec_", r"[A-Za-z0-9+/]{24,}+"),
    ("npm token", "npm_", r"[A-Za-z0-9]{30,}+"),
    ("PyPI token", "pypi-Ag", r"[\w-]{30,}+"),
    ("SendGrid key", "SG.", r"[\w-]{16,64}+\.[\w-]{16,}+"),
    ("Hugging Face token", "hf_", r"[A-Za-z0-9]{30,}+"),
    ("Docker token", "dckr_pat_", r"[\w-]{20,}+"),
    ("DigitalOcean token", "do", r"[por]_v1_[a-f0-9]{64}"),
    ("Shopify token", "shp", r"(?:at|ss|ca|pa)_[a-fA-F0-9]{32}"),
    ("Vault token", "hvs.", r"[\w-]{24,}+"),
    ("Daytona key", "dtn_", r"[a-f0-9]{32,}+"),
    ("JSON web token", "eyJ", r"[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]{10,}+"),
)
_VALUE = r"[A-Za-z0-9_+/=.~@%^!#*-]"
_REST_OF_VALUE = re.compile(f"{_VALUE}*+")
_URL_PASSWORD = re.compile(
    r"://[\w.%+~@-]{0,128}+:(?P<secret>[\w.%+~=!*^,-]{1,2048}+)@(?P<host>[\w.-]*+)", re.A
)
_HEADER = re.compile(
    r"(?:authorization[\"']?\]? ?[:=] ?[\"']?(?:(?:bearer|basic|token) )?|bearer )"
    r"(?P<secret>[\w+/=.~-]{8,}+)",
    re.A,
)
# `NAME= word` runs the word, so a space may follow the sign only if one precedes it.
_ASSIGNMENT = re.compile(
    r"(?P<name>pass(?:word|wd|phrase)|_pass|_pwd|secret|token"
    r"|(?:api|access|secret|private|account|signing)[_-]?key)"
    r"(?:_base)?[\"']?\]?(?P<sign>=|: {0,8}+| {1,32}+:?= {0,8}+)(?P<quote>\\?[\"']|)"
    rf"(?P<secret>{_VALUE}{{4,}}+)(?P<after>.?)",
    re.A,
)
_ASSIGNED_WORDS = ("pass", "_pwd", "secret", "token", "key")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{24,}")
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9$&!#%^*@+]{8,}[A-Za-z0-9$&!#%^]")
_KEY_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----")
_KEY_PIECE = re.compile(r"(?>(?:\\[nr]|^\+)?)(?P<secret>[A-Za-z0-9+/]++={0,2})", re.M)
_PLACEHOLDER = re.compile(
    r"example|sample|dummy|fake|placeholder|change_?me|your|redacted|masked|secret|passw|xxxx|\*\*\*|\.\.\."
    r"|000000|12345678|abcdefg",
    re.I,
)
_VARIABLE = re.compile(
    r"^([ \t>+]*+(?:declare -[a-zA-Z]+ |export )?[A-Za-z_]\w*+=)([^\r\n\0]++)", re.M | re.A
)


@dataclass(frozen=True)
class Finding:
    """A likely secret, without its value. Lines count from 1."""

    kind: str
    line: int


class _Span(NamedTuple):
    start: int
    end: int
    kind: str
    sure: bool


def mask(text: str, known: Iterable[str] = ()) -> str:
    """The text with likely secrets, and the `known` ones, replaced by `[masked]`."""
    for secret in sorted({value.strip() for value in known}, key=len, reverse=True):
        if len(secret) >= MIN_KNOWN:
            text = text.replace(secret, MASK)
    return _hide(text, _spans(text))


def mask_whole(text: str, known: Iterable[str] = (), *, keep_commands: bool = False) -> str:
    """As `mask`, and a password is hidden whatever its characters.

    With `keep_commands`, for receipts, a value that may hold a command is hidden only as far as `mask` does.
    """
    whole = _in_windows(text, _passwords)
    if keep_commands:
        whole = (span for span in whole if not _may_hold_command(text[span.start : span.end]))
    # A known secret may be only a part of a password, so both are found before either is hidden.
    listed = (
        _Span(*match.span(), "known secret", True)
        for secret in {value.strip() for value in known}
        if len(secret) >= MIN_KNOWN and secret in text
        for match in re.finditer(re.escape(secret), text)
    )
    return _hide(text, [*_spans(text), *whole, *listed])


def mask_generated(text: str) -> str:
    """Hides each word that looks machine-made, wherever it stands. Commit ids and SHA-256 sums stay."""
    for pattern in (_BASE64, _WORD):
        text = pattern.sub(lambda word: MASK if _looks_generated(word[0]) else word[0], text)
    return text


def _hide(text: str, spans: Iterable[_Span]) -> str:
    pieces, done = [], 0
    for span in sorted(spans):
        if span.start >= done:
            pieces += [text[done : span.start], MASK]
        done = max(done, span.end)
    return "".join(pieces) + text[done:]


def find(text: str) -> list[Finding]:
    """What is very likely a real secret: the first on each line."""
    found: dict[int, Finding] = {}
    line, counted = 1, 0
    for span in sorted((span for span in _spans(text) if span.sure), key=lambda span: span.start):
        line += text.count("\n", counted, span.start)
        counted = span.start
        found.setdefault(line, Finding(span.kind, line))
    return list(found.values())


def mask_environment(text: str, keep: re.Pattern[str] | None = None) -> str:
    """Hides the values in dumps of `NAME=value` lines, but those whose start `keep` matches.

    It hides any text, so it is never for a card.
    """
    lines = re.split(r"(?<=[\n\0])", text)
    matches = [None, *(_VARIABLE.match(line) for line in lines), None]
    for index, line in enumerate(lines):
        before, this, after = matches[index : index + 3]
        # A lower-case name is more likely code, unless it stands beside an upper-case one.
        in_dump = any(match and _is_upper_case(match[1]) for match in (before, this, after))
        if this and (in_dump or this[1].endswith("_proxy=")) and not (keep and keep.match(this[2])):
            lines[index] = this[1] + MASK + line[this.end() :]
    return "".join(lines)


def _is_upper_case(assignment: str) -> bool:
    return assignment.split()[-1].isupper()


def _spans(text: str) -> Iterator[_Span]:
    yield from _private_keys(text)
    yield from _in_windows(text, _tokens)


def _in_windows(text: str, search: Callable[[str, str], Iterable[_Span]]) -> Iterator[_Span]:
    """A window ends after a separator. With none near, as in base64, a secret that is cut runs to its end."""
    start = end = 0
    while end < len(text):
        separator = _SEPARATOR.search(text, end + _WINDOW, end + _LONGEST_WINDOW)
        end = separator.end() if separator else min(end + _LONGEST_WINDOW, len(text))
        window = text[start:end]
        # Searching a lower-case copy is several times faster than ignoring case. It keeps each position.
        folded = window.lower() if window.isascii() else _fold(window)
        for span in search(window, folded):
            rest = None if separator or span.end < len(window) else _REST_OF_VALUE.match(text, end)
            yield span._replace(start=start + span.start, end=rest.end() if rest else start + span.end)
        start = max(start, end - _OVERLAP)
        start = separator.start() if (separator := _SEPARATOR.search(text, start, end)) else start


def _fold(text: str) -> str:
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")  # ASCII letters only


def _passwords(text: str, folded: str) -> Iterator[_Span]:
    for start, end in (*passwords.in_text(text, folded), *passwords.in_commands(text)):
        yield _Span(start, end, "password", False)


def _tokens(text: str, folded: str) -> Iterator[_Span]:
    yield from _shaped(text)
    for start, end in passwords.in_commands(text):
        if (token := re.match(f"{_VALUE}{{4,}}", text[start:end])) and not _could_run(token[0]):
            yield _Span(start, start + token.end(), "password", False)
    for match in _URL_PASSWORD.finditer(text):
        remote = "." in match["host"] and not re.search(r"example|^127\.|\.(test|invalid)$", match["host"])
        yield _Span(*match.span("secret"), "password in a URL", remote and _is_random(match["secret"], 8))
    for match in _HEADER.finditer(folded) if "authorization" in folded or "bearer" in folded else ():
        value = text[slice(*match.span("secret"))]
        if not _could_run(value) and not re.fullmatch(r"[A-Za-z]?[a-z_.-]{1,19}", value):
            yield _Span(*match.span("secret"), "authorization header", _is_random(value, 32))
    if any(word in folded for word in _ASSIGNED_WORDS):
        yield from _assignments(text, folded)


def _shaped(text: str) -> Iterator[_Span]:
    for kind, start, rest in _SHAPES:
        if start not in text:
            continue
        literal = re.escape(start)
        # A token may follow an escape such as \n or %3A, but not the middle of a word.
        boundary = rf"(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal})|(?<=%[0-9A-F]{{2}}{literal}))"
        if start == "eyJ":
            boundary += r"(?<![_-]eyJ)"  # or a run of them would be scanned once for each
        for match in re.finditer(literal + boundary + rest, text, re.A):
            span = match.span("secret" if match.lastgroup else 0)
            body = match[0][len(start) :]
            real = len(set(body)) > 9 and not _PLACEHOLDER.search(body[:64])
            yield _Span(*span, kind, real and kind != "JSON web token")


def _assignments(text: str, folded: str) -> Iterator[_Span]:
    for match in _ASSIGNMENT.finditer(folded):
        value, quoted = text[slice(*match.span("secret"))], bool(match["quote"])
        if _could_run(value) or value.startswith("=") or value.lower() in ("none", "null", "true", "false"):
            continue
        if not quoted:
            is_name = re.fullmatch(r"\**[A-Za-z_.]+", value) is not None
            in_code = match["sign"] != "=" or match["after"] in (",", ")") or "." in value or "_" in value
            if match["after"] in ("(", "[") or (is_name and in_code and len(value) < 32):
                continue
        kind = "AWS secret key" if len(value) == 40 and "access" in match["name"] else "password or token"
        shortest = 12 if match["name"].startswith("pass") else 20
        yield _Span(*match.span("secret"), kind, _is_random(value, shortest) and (quoted or "." not in value))


def _private_keys(text: str) -> Iterator[_Span]:
    """The base64 beside each marker, so that a key cut off at either end is still covered."""
    markers = list(_KEY_MARKER.finditer(text))
    for index, marker in enumerate(markers):
        if marker[1] == "BEGIN":
            limit = markers[index + 1].start() if index + 1 < len(markers) else len(text)
            start, end = marker.end(), min(limit, marker.end() + _MAX_KEY)
        elif index == 0 or markers[index - 1][1] == "END":
            limit = markers[index - 1].end() if index else 0
            start, end = max(limit, marker.start() - _MAX_KEY), marker.start()
        else:
            continue
        last = None
        for piece in _KEY_PIECE.finditer(text, start, end):
            value = piece["secret"]
            if value.islower() or value.count("/") > max(2, len(value) // 6):
                continue
            whole = len(value) >= 40 and not value.isupper() and not value.isdigit()
            opening = last is None and value.startswith(("MI", "MC4", "MH", "b3Bl")) and len(value) >= 8
            tail = (
                last is not None and piece.start() - last < 24 and (len(value) % 4 == 0 or piece.end() == end)
            )
            if whole or opening or (tail and not value.isdigit()):
                near = marker[1] == "BEGIN" and piece.start() - start < 160
                yield _Span(*piece.span("secret"), "private key", whole and last is None and near)
                last = piece.end()


def _could_run(value: str) -> bool:
    if value.startswith(("./", "../", "~/")) or value.endswith((".sh", ".py")):
        return True
    if value.startswith("/") and value.islower():
        return True
    name = value.rpartition("/")[2]
    return len(value) < 32 and built_in(usual_name(name, {})) is not None


def _may_hold_command(value: str) -> bool:
    if re.search(r"[\s`'\"]|[$<>][({]", value):
        return True
    return any(_could_run(part) for part in re.split(r"[;&|()]+", value) if len(part) > 1)


def _looks_generated(word: str) -> bool:
    if re.search(r"\b(?:[0-9a-f]{40}|[0-9a-f]{64})\b|%[0-9A-F]{2}\w{0,20}%[0-9A-F]{2}", word):
        return False
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+|[^/]", word)
    if sum(len(piece) for piece in pieces if len(piece) > 3 and piece[1:].islower()) > 0.6 * len(word):
        return False  # a name made of words
    kinds = sum(bool(re.search(kind, word)) for kind in ("[a-z]", "[A-Z]", "[0-9]", "[$&!#%^*@]"))
    if kinds >= 3:
        return len(pieces) >= max(5, len(word) / 3.4)
    return len(word) >= 24 and "/" not in word and len(pieces) >= len(word) / 3.4


def _is_random(value: str, shortest: int) -> bool:
    """Generated secrets keep switching between digits and cases; words and names seldom do."""
    if len(value) < shortest or _PLACEHOLDER.search(value) or value.startswith("eyJ"):
        return False
    if re.fullmatch(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", value):
        return False
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", value)
    mixed = any(run.isdigit() for run in runs) or len(value) >= 32
    return mixed and len(runs) >= max(5, len(value) / 3.6) and len(set(value)) >= 8
