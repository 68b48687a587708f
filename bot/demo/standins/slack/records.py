"""What the Slack stand-in remembers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

TEAM = "T0SAMPLE"
OTHER_TEAM = "T0OTHER"
APP = "A0SAYSO"
BOT = "B0SAYSO"
BOT_USER = "U0SAYSO"


class Refusal(Exception):
    """An answer with `ok: false`."""

    def __init__(self, error: str, detail: str | None = None, **fields: str) -> None:
        super().__init__(error)
        self.body: Json = {"ok": False, "error": error, **fields}
        if detail:
            self.body["response_metadata"] = {"messages": [f"[ERROR] {detail}"]}


@dataclass
class User:
    id: str
    name: str
    guest: bool = False
    external: bool = False
    bot: bool = False
    deleted: bool = False

    @property
    def team(self) -> str:
        return OTHER_TEAM if self.external else TEAM

    def json(self) -> Json:
        return {
            "id": self.id,
            "team_id": self.team,
            "name": self.name.lower(),
            "real_name": self.name,
            "profile": {"display_name": self.name, "real_name": self.name},
            "deleted": self.deleted,
            "is_bot": self.bot,
            "is_restricted": self.guest,
            "is_ultra_restricted": False,
        }


@dataclass
class Channel:
    id: str
    name: str
    kind: str = "channel"
    """channel, group (private), im or mpim."""
    external: bool = False
    joined: bool = True
    """Whether the bot is a member."""
    archived: bool = False
    members: set[str] | None = None
    """None for everyone."""

    def scope(self, verb: str) -> str:
        return f"{self.family}:{verb}"

    @property
    def family(self) -> str:
        return {"channel": "channels", "group": "groups"}.get(self.kind, self.kind)

    def json(self) -> Json:
        if self.kind == "im":
            return {"id": self.id, "is_im": True, "is_archived": False, "user": self.name}
        return {
            "id": self.id,
            "name": self.name,
            "is_channel": self.kind != "mpim",
            "is_im": False,
            "is_mpim": self.kind == "mpim",
            "is_private": self.kind != "channel",
            "is_member": self.joined,
            "is_archived": self.archived,
            "is_shared": self.external,
            "is_ext_shared": self.external,
            "is_pending_ext_shared": False,
        }


@dataclass
class File:
    id: str
    name: str
    user: str
    mimetype: str
    url: str
    content: bytes = field(default=b"", repr=False)
    title: str = ""
    stub: bool = False
    """Whether events show only its id, as they do for files from another company."""

    def json(self) -> Json:
        return {
            "id": self.id,
            "name": self.name,
            "title": self.title or self.name,
            "user": self.user,
            "mimetype": self.mimetype,
            "filetype": self.name.rpartition(".")[2],
            "size": len(self.content),
            "mode": "hosted",
            "file_access": "visible",
            "url_private": self.url,
            "url_private_download": self.url,
            "permalink": self.url,
        }


@dataclass(eq=False, repr=False)
class Message:
    """A message as it stands now: an update changes it in place."""

    channel: str
    ts: str
    user: str
    text: str
    thread_ts: str | None = None
    blocks: list[Json] = field(default_factory=list)
    attachments: list[Json] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    metadata: Json | None = None
    bot_id: str | None = None
    subtype: str | None = None
    edited: str | None = None
    recipient: str | None = None
    """Who alone sees it, if it is ephemeral."""
    unfurls: bool = True
    reactions: list[str] = field(default_factory=list)
    history: list[list[Json]] = field(default_factory=list)
    """Its earlier blocks, oldest first."""

    def __repr__(self) -> str:
        return f"<{self.kind or self.user} {self.ts} {self.content[:600]!r} {list(self.buttons)}>"

    @property
    def from_bot(self) -> bool:
        return self.user == BOT_USER

    @property
    def kind(self) -> str | None:
        """The metadata's `event_type`."""
        return self.metadata["event_type"] if self.metadata else None

    @property
    def buttons(self) -> dict[str, Json]:
        return buttons_in(self.blocks)

    @property
    def content(self) -> str:
        """The words that people see: the blocks' if there are any, else `text`."""
        return words_in(self.blocks) if self.blocks else unescape(self.text)

    def json(self, *, with_metadata: bool = True) -> Json:
        stub = {"mode": "file_access", "file_access": "check_file_info"}
        optional = {
            "thread_ts": self.thread_ts,
            "blocks": self.blocks,
            "attachments": self.attachments,
            "files": [{"id": file.id, **stub} if file.stub else file.json() for file in self.files],
            "metadata": self.metadata if with_metadata or not self.kind else {"event_type": self.kind},
            "bot_id": self.bot_id,
            "app_id": self.from_bot and APP,
            "subtype": self.subtype,
            "edited": self.edited and {"user": self.user, "ts": self.edited},
            "reactions": [{"name": name, "users": [BOT_USER], "count": 1} for name in self.reactions],
        }
        always = {"type": "message", "ts": self.ts, "user": self.user, "text": self.text}
        return always | {key: value for key, value in optional.items() if value}


@dataclass(frozen=True)
class Ping:
    target: str
    """A user or group id, or here, channel or everyone."""
    message: Message


def walk(value: Any) -> Iterator[Json]:
    """Every object inside some blocks, in reading order."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from walk(child)


def buttons_in(blocks: list[Json]) -> dict[str, Json]:
    return {
        node.get("action_id", ""): {**node, "block_id": block.get("block_id", f"b{index}")}
        for index, block in enumerate(blocks)
        for node in walk(block)
        if node.get("type") == "button"
    }


def words_in(blocks: list[Json]) -> str:
    nodes = (node for node in walk(blocks) if isinstance(node.get("text"), str))
    return "\n".join(node["text"] if node["type"] == "text" else unescape(node["text"]) for node in nodes)


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
