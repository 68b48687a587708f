"""Finding issues, pull requests and branches in what people write."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

_REPO = r"[A-Za-z0-9][\w-]{0,99}+/[\w.-]{1,100}"
_NUMBER = r"[1-9]\d{0,8}(?![\w-])"
_CODE = re.compile(r"```.*?```", re.DOTALL)


@dataclass(frozen=True)
class Reference:
    """An issue or a pull request. `repo` is None for a bare `#12`, which may mean something else."""

    repo: str | None
    number: int


def references(text: str, server_url: str) -> list[Reference]:
    """Links, `owner/name#12`, `#12` and `PR 12`: each once, in order. Blocks of code are passed over."""
    pattern = "|".join(
        (
            rf"{_site(server_url)}/({_REPO})/(?:issues|pull)/({_NUMBER})",
            r"\w+://\S+",  # another site's address, whose #12 is not a reference
            rf"(?<![\w./-])({_REPO})#({_NUMBER})",
            rf"()(?:(?<![\w&/#])#|\b(?:issue|pr|pull request) #?)({_NUMBER})",
        )
    )
    found: dict[tuple[str, int], Reference] = {}
    for match in re.finditer(pattern, _CODE.sub("", text), re.IGNORECASE | re.ASCII):
        if match.lastindex:
            repo, number = match[match.lastindex - 1], int(match[match.lastindex])
            found.setdefault((repo.lower(), number), Reference(repo or None, number))
    return list(found.values())


def linked_branch(text: str, server_url: str) -> tuple[str, str] | None:
    """The repository and branch of the first link to a branch's page."""
    found = re.search(rf"{_site(server_url)}/({_REPO})/tree/([^\s?#|>)]*[^\s?#|>).,;:!/])", text, re.ASCII)
    return (found[1], unquote(found[2])) if found else None


def _site(server_url: str) -> str:
    return rf"(?<![\w./-])(?:https?://)?(?:www\.)?{re.escape(urlsplit(server_url).netloc)}"
