"""Single values as people type them. Each parser raises ValueError with the cause and the fix."""

import difflib
import os
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "`": "`"}
_UNITS = {
    "ms|milliseconds?": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "w|weeks?": 7 * 86400,
}
_AMOUNT = r"(\d{1,12}(?:\.\d{1,6})?)\s*(?:%s)(?![a-z])\s*"
_LONGEST = timedelta(days=3650)
_LOGIN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}"
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|(?:ACCESS|SECRET|PRIVATE|MASTER|SIGNING)_KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT)$",
    re.I,
)


def clean(text: str) -> str:
    """Without the spaces, invisible characters and quotes that come along with a paste."""
    text = re.sub("[\u200b\u2060\ufeff]", "", text).strip()
    if len(text) >= 2 and _QUOTES.get(text[0]) == text[-1]:
        return text[1:-1].strip()
    return text


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)), None)


def names_a_secret(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


def parse_duration(value: object) -> timedelta:
    """Reads "90s", "15m", "1h30m", "2 days". A bare number is refused: its unit would be a guess."""
    if isinstance(value, timedelta):
        return value
    text = clean(str(value)).lower()
    if not re.fullmatch(f"(?:{_AMOUNT % '|'.join(_UNITS)}){{1,6}}", text):
        raise ValueError('must be a number with a unit, such as "90s", "15m", "24h" or "7d"')
    seconds = sum(float(n) * size for unit, size in _UNITS.items() for n in re.findall(_AMOUNT % unit, text))
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise ValueError("must be more than zero and at most ten years")
    return timedelta(seconds=seconds)


def parse_repo(text: str) -> str:
    """`owner/name`, in the case it was typed, from a name or any link into a repository."""
    path = clean(text).strip("<>").partition("|")[0]
    # An owner's name has no dot, so a first part with one is a host.
    host = re.match(r"[a-z+]+://[^/]+/|[\w.-]+@[\w.-]+:|[\w-]+(?:\.[\w-]+)+(?::\d+)?/", path, re.I)
    if host:
        path = "/".join(re.split(r"[/?#]", path[host.end() :])[:2])
    match = re.fullmatch(rf"({_LOGIN}) ?/ ?([A-Za-z0-9_.-]{{1,100}}?)(?:\.git)?/?", path)
    if not match or match[2] in (".", ".."):
        raise ValueError('must name a repository as "owner/name", or by its GitHub link')
    return f"{match[1]}/{match[2]}"


def parse_login(text: str) -> str:
    match = re.fullmatch(rf"(?:@|https?://[^/]+/)?({_LOGIN})/?", clean(text))
    if not match:
        raise ValueError('must be a GitHub login, such as "octo-dev"')
    return match[1]


def parse_url(text: str) -> str:
    """An http(s) address with no trailing slash. One typed without a scheme is taken as https."""
    text = clean(text)
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s@]", url.netloc) or url.query or url.fragment:
        raise ValueError("must be an address such as https://example.com, with no password and no query")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"


def parse_path(text: object) -> Path:
    """An absolute path, with `~` and `$VARIABLES` filled in. Symbolic links are left as they are."""
    if not isinstance(text, str | Path) or not clean(str(text)):
        raise ValueError("must be a path")
    try:
        path = Path(os.path.expandvars(clean(str(text)))).expanduser()
    except RuntimeError:
        raise ValueError("starts with a home folder that does not exist. Write the whole path") from None
    return Path(os.path.normpath(path.absolute()))


def _slack_id(text: str, letters: str, advice: str) -> str:
    # Also a pasted mention (<@U1|ann>, <#C1>, <!subteam^S1>) or link (.../archives/C1).
    bare = re.sub(r"^(?:https?://\S+/(?:archives|team|client/\w+)/|<?(?:[@#]|!subteam\^))", "", clean(text))
    bare = re.split(r"[|>/?]", bare)[0]
    if bare[1:2].isdigit():  # an id in lower case; "susan" must not pass for a group's id
        bare = bare.upper()
    if not re.fullmatch(f"[{letters}][A-Z0-9_]+", bare):
        raise ValueError(advice)
    return bare


def parse_channel(text: str) -> str:
    advice = "must be a channel's id, such as C0123. Slack shows it at the foot of the channel's details"
    return _slack_id(text, "CGD", advice)


def parse_user(text: str) -> str:
    advice = "must be a Slack member id, such as U0123. Choose Copy member ID in the person's profile"
    return _slack_id(text, "UW", advice)


def parse_user_or_group(text: str) -> str:
    advice = "must be the id of a Slack member (U0123) or user group (S0123), not a name"
    return _slack_id(text, "UWS", advice)


def parse_bot(text: str) -> str:
    return _slack_id(text, "B", "must be a Slack bot's id, such as B0456: the bot_id of its messages")


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return clean(value).removeprefix("$") if isinstance(value, str) else value


def _if_text(convert: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: convert(value) if isinstance(value, str) else value)


Lowered = _if_text(lambda text: clean(text).lower())
OneOrMany = _if_text(lambda text: [text])
CommaSeparated = _if_text(lambda text: [part for part in text.split(",") if part.strip()])

Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Count = Annotated[int, Field(gt=0, le=10**9), BeforeValidator(_number)]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
Url = Annotated[str, AfterValidator(parse_url)]
AbsolutePath = Annotated[Path, BeforeValidator(parse_path)]
RepoName = Annotated[str, AfterValidator(parse_repo)]
Login = Annotated[str, AfterValidator(parse_login)]
ChannelId = Annotated[str, AfterValidator(parse_channel)]
UserId = Annotated[str, AfterValidator(parse_user)]
People = Annotated[tuple[Annotated[str, AfterValidator(parse_user_or_group)], ...], CommaSeparated]
