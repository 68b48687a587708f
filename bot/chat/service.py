"""What the lower layers need from Slack. `bot.slack.chat` provides it."""

from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from bot.chat.requests import Request
from bot.errors import SaysoError
from bot.store.tables import Json, Thread
from policies import Person

# After these the call may or may not have happened, and the same call can work later.
_PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "unreachable"}
_PASSING |= {"team_added_to_org", "org_login_required"}  # while a workspace moves to Enterprise Grid


class SlackError(SaysoError):
    def __init__(
        self, method: str, code: str, retry_after: float | None = None, needed: str = "", *, fix: str = ""
    ) -> None:
        self.fix = f"Add the {needed} scope to the Slack app and reinstall it." if needed else fix
        super().__init__(f"Slack's {method} failed ({code}). {self.fix}".strip())
        self.code = code
        self.retry_after = retry_after
        self.is_passing = retry_after is not None or code in _PASSING


@dataclass(frozen=True)
class Transcript:
    """Requests and the messages around them, in plain text. `context` is (speaker, text), oldest first."""

    requests: list[str]
    context: list[tuple[str, str]]
    files: list[Json]


class Chat(Protocol):
    async def person(self, user: str, listed: Iterable[str] = (), *, recent: bool = False) -> Person:
        """With their user groups among `listed`. As of now or, if `recent`, of up to a minute ago."""

    async def name(self, user: str) -> str: ...

    async def is_external(self, channel: str, *, recent: bool = False) -> bool: ...

    def link(self, thread: Thread) -> str: ...

    def plain(self, request: Request) -> str:
        """As the person typed it, without the bot's name."""

    async def history(self, thread: Thread, before: str, skip: Collection[str]) -> list[Json]:
        """What others wrote since the model last looked, but for the requests whose keys are in `skip`."""

    async def transcript(self, requests: Sequence[Request], history: Sequence[Json]) -> Transcript: ...

    async def speaker_since(self, thread: Thread, since: float) -> str | None:
        """A person who has written in the thread since then, and not to the bot."""

    async def open_thread(
        self, channel: str, mrkdwn: str, key: str, unless_posted_since: float | None = None
    ) -> str:
        """Posts a first message, and gives its timestamp. It can look for one with this key first."""

    async def download(self, file: Json, max_bytes: int) -> tuple[str, bytes]:
        """One of a transcript's files: its name and its bytes."""

    async def stage_file(self, name: str, data: bytes) -> str:
        """Hands the bytes over, where nobody can see them yet. Returns the file's id."""

    async def share_file(self, thread: Thread, id: str, name: str) -> None: ...

    async def file_link(self, id: str) -> str:
        """Empty if Slack does not give it."""

    def shared_files(self, thread: Thread) -> AsyncIterator[Json]:
        """Those that the bot has sent to the thread."""
