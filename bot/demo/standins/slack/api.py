"""The Web API's methods. Each takes its arguments and returns its answer, or raises `Refusal`."""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from bot.demo.standins.slack.blocks import check_blocks, links_in, pings_in
from bot.demo.standins.slack.records import APP, BOT, BOT_USER, TEAM, Channel, Json, Message, Ping, Refusal
from bot.demo.standins.slack.workspace import Workspace

LATEST_SHARE = 1.0  # seconds after which a late file is shared, if no call has come to overtake it


class WebApi:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.awaited_uploads: dict[str, int] = {}
        """The announced length of each file whose upload is not complete."""
        self._unshared: list[Message] = []
        self.methods: dict[str, tuple[str | None, Callable[[Json], Json]]] = {
            "apps.connections.open": (None, self._open_socket),
            "auth.test": (None, self._identify),
            "bots.info": ("users:read", self._bot_info),
            "chat.delete": ("chat:write", self._delete),
            "chat.getPermalink": (None, self._permalink),
            "chat.postEphemeral": ("chat:write", self.post_ephemeral),
            "chat.postMessage": ("chat:write", self._post),
            "chat.update": ("chat:write", self._update),
            "conversations.history": (None, self._history),
            "conversations.info": (None, self._channel_info),
            "conversations.list": ("channels:read", self._list_channels),
            "conversations.members": (None, self._members),
            "conversations.open": ("im:write", self._open_dm),
            "conversations.replies": (None, self._replies),
            "files.completeUploadExternal": ("files:write", self._complete_upload),
            "files.getUploadURLExternal": ("files:write", self._start_upload),
            "files.info": ("files:read", self._file_info),
            "reactions.add": ("reactions:write", self._react),
            "reactions.remove": ("reactions:write", self._unreact),
            "usergroups.list": ("usergroups:read", self._list_groups),
            "usergroups.users.list": ("usergroups:read", self._group_members),
            "users.info": ("users:read", self._user_info),
            "users.list": ("users:read", self._list_users),
            "views.open": (None, self._open_modal),
            "views.publish": (None, self._publish_home),
            "views.update": (None, self._update_modal),
        }

    def call(self, method: str, token: str, arguments: Json) -> Json:
        workspace = self._workspace
        if method not in self.methods:
            raise Refusal("unknown_method")
        if token not in (workspace.bot_token, workspace.app_token):
            raise Refusal("invalid_auth" if token else "not_authed")
        if (token == workspace.app_token) != (method == "apps.connections.open"):
            raise Refusal("not_allowed_token_type")
        scope, handler = self.methods[method]
        if scope:
            workspace.need(scope)
        overtaken = list(self._unshared)
        answer = {"ok": True, **handler(arguments)}
        for message in overtaken:
            self._share(message)
        return answer

    def _open_socket(self, _: Json) -> Json:
        origin = self._workspace.url.replace("http", "ws", 1)
        return {"url": f"{origin}/link?ticket={self._workspace.courier.ticket()}"}

    def _identify(self, _: Json) -> Json:
        team = {"url": f"{self._workspace.url}/", "team": "Sample", "team_id": TEAM}
        return {**team, "user": "sayso", "user_id": BOT_USER, "bot_id": BOT, "is_enterprise_install": False}

    # Messages

    def _post(self, arguments: Json) -> Json:
        message = self._compose(arguments)
        self._workspace.announce(message.channel, message.json())
        return {"channel": message.channel, "ts": message.ts, "message": message.json()}

    def post_ephemeral(self, arguments: Json) -> Json:
        members, user = self._channel(arguments).members, arguments.get("user")
        if user not in self._workspace.users or (members is not None and user not in members):
            raise Refusal("user_not_in_channel")
        return {"message_ts": self._compose(arguments, recipient=user).ts}

    def _compose(self, arguments: Json, recipient: str | None = None) -> Message:
        workspace = self._workspace
        if arguments.get("channel") in workspace.users:
            arguments = {**arguments, "channel": workspace.dm_channel(arguments["channel"]).id}
        channel, content = self._writable(arguments), self._content(arguments, text_limit=40_000)
        message = Message(
            channel.id, workspace.new_ts(), BOT_USER, bot_id=BOT, recipient=recipient, **content
        )
        message.thread_ts = arguments.get("thread_ts")
        unfurls = _flag(arguments, "unfurl_links", True) or _flag(arguments, "unfurl_media", True)
        message.unfurls = unfurls and not recipient
        self._note_noise(workspace.store(message), arguments)
        return message

    def _update(self, arguments: Json) -> Json:
        message = self._message(arguments, "ts")
        if not message.from_bot:
            raise Refusal("cant_update_message")
        content, previous = self._content(arguments, text_limit=4000), message.json()
        message.history.append(message.blocks)
        message.text, message.blocks = content["text"], content["blocks"]
        message.metadata = content["metadata"] or message.metadata
        self._note_noise(message, arguments)
        self._workspace.announce_change(message, previous)
        return {"channel": message.channel, "ts": message.ts, "text": message.text, "message": message.json()}

    def _delete(self, arguments: Json) -> Json:
        message = self._message(arguments, "ts")
        if not message.from_bot:
            raise Refusal("cant_delete_message")
        self._workspace.delete(message)
        return {"channel": message.channel, "ts": message.ts}

    def _content(self, arguments: Json, text_limit: int) -> Json:
        text, metadata = arguments.get("text") or "", _json(arguments, "metadata")
        blocks, attachments = _json(arguments, "blocks") or [], _json(arguments, "attachments") or []
        if not (text or blocks or attachments):
            raise Refusal("no_text")
        if len(text) > text_limit:
            raise Refusal("msg_too_long")
        check_blocks(blocks, characters=self._workspace.message_characters)
        match metadata:
            case None | {"event_type": str(), "event_payload": dict()}:
                return {"text": text, "blocks": blocks, "attachments": attachments, "metadata": metadata}
        raise Refusal("invalid_metadata_format")

    def _note_noise(self, message: Message, arguments: Json) -> None:
        workspace = self._workspace
        for target in pings_in(message, link_names=_flag(arguments, "link_names")):
            if Ping(target, message) not in workspace.pings:
                workspace.pings.append(Ping(target, message))
        if message.unfurls:
            workspace.unfurls += dict.fromkeys(links_in(message))

    def _permalink(self, arguments: Json) -> Json:
        message = self._message(arguments, "message_ts")
        link = f"{self._workspace.url}/archives/{message.channel}/p{message.ts.replace('.', '')}"
        place = f"?thread_ts={message.thread_ts}&cid={message.channel}" if message.thread_ts else ""
        return {"channel": message.channel, "permalink": link + place}

    def _react(self, arguments: Json) -> Json:
        message, name = self._message(arguments, "timestamp"), arguments.get("name", "")
        if not re.fullmatch(r"[a-z0-9_+'-]+", name):
            raise Refusal("invalid_name")
        if name in message.reactions:
            raise Refusal("already_reacted")
        message.reactions.append(name)
        return {}

    def _unreact(self, arguments: Json) -> Json:
        message = self._message(arguments, "timestamp")
        if arguments.get("name") not in message.reactions:
            raise Refusal("no_reaction")
        message.reactions.remove(arguments["name"])
        return {}

    def _publish_home(self, arguments: Json) -> Json:
        view = _json(arguments, "view")
        if arguments.get("user_id") not in self._workspace.users or not isinstance(view, dict):
            raise Refusal("invalid_arguments")
        if view.get("type") != "home":
            raise Refusal("invalid_arguments", "must be a home view [json-pointer:/view/type]")
        check_blocks(view.get("blocks"), in_view=True)
        self._workspace.homes[arguments["user_id"]] = {**view, "id": self._workspace.new_id("V")}
        return {"view": self._workspace.homes[arguments["user_id"]]}

    def _open_modal(self, arguments: Json) -> Json:
        trigger, view = arguments.get("trigger_id", ""), _json(arguments, "view")
        return self._workspace.modals.show(trigger, view, self._workspace.new_id("V"))

    def _update_modal(self, arguments: Json) -> Json:
        return self._workspace.modals.update(arguments.get("view_id", ""), _json(arguments, "view"))

    # Conversations

    def _replies(self, arguments: Json) -> Json:
        channel = self._readable(arguments)
        if not (named := self._workspace.find(channel.id, arguments.get("ts", ""))):
            raise Refusal("thread_not_found")
        replies = [each for each in self._workspace.thread(channel.id, named.ts)[1:] if not each.recipient]
        answer = self._page_of_messages(replies, arguments)
        # The first message heads every page, whatever the range.
        first = named.json(with_metadata=_flag(arguments, "include_all_metadata"))
        answer["messages"].insert(
            0, first | ({"thread_ts": named.ts, "reply_count": len(replies)} if replies else {})
        )
        return answer

    def _history(self, arguments: Json) -> Json:
        channel = self._readable(arguments)
        messages = [each for each in self._workspace.messages if each.channel == channel.id]
        return self._page_of_messages(
            [each for each in messages[::-1] if not (each.thread_ts or each.recipient)], arguments
        )

    def _page_of_messages(self, messages: list[Message], arguments: Json) -> Json:
        oldest, latest = (
            float(arguments.get(name) or end) for name, end in (("oldest", 0), ("latest", "inf"))
        )
        edges = (oldest, latest) if _flag(arguments, "inclusive") else ()
        chosen = [
            each.json(with_metadata=_flag(arguments, "include_all_metadata"))
            for each in messages
            if oldest < float(each.ts) < latest or float(each.ts) in edges
        ]
        return self._page("messages", chosen, arguments)

    def _channel_info(self, arguments: Json) -> Json:
        channel = self._channel(arguments)
        self._workspace.need(channel.scope("read"))
        return {"channel": channel.json()}

    def _list_channels(self, arguments: Json) -> Json:
        private = "private_channel" in arguments.get("types", "")
        if private:
            self._workspace.need("groups:read")
        channels = self._workspace.channels.values()
        shown = [
            each
            for each in channels
            if each.kind == "channel" or (private and each.kind == "group" and each.joined)
        ]
        return self._page("channels", [each.json() for each in shown], arguments)

    def _members(self, arguments: Json) -> Json:
        channel = self._channel(arguments)
        self._workspace.need(channel.scope("read"))
        return self._page("members", sorted(channel.members or self._workspace.users), arguments)

    def _open_dm(self, arguments: Json) -> Json:
        if arguments.get("users") not in self._workspace.users:
            raise Refusal("user_not_found")
        return {"channel": {"id": self._workspace.dm_channel(arguments["users"]).id}}

    # People

    def _user_info(self, arguments: Json) -> Json:
        if not (user := self._workspace.users.get(arguments.get("user", ""))):
            raise Refusal("user_not_found")
        return {"user": user.json()}

    def _bot_info(self, arguments: Json) -> Json:
        if not (user := self._workspace.users.get("U" + arguments.get("bot", "")[1:])) or not user.bot:
            raise Refusal("bot_not_found")
        app = APP if user.id == BOT_USER else "A0OTHER"
        return {"bot": {"id": arguments["bot"], "name": user.name, "user_id": user.id, "app_id": app}}

    def _list_users(self, arguments: Json) -> Json:
        users = [user.json() for user in self._workspace.users.values() if not user.external]
        return self._page("members", users, arguments)

    def _list_groups(self, _: Json) -> Json:
        return {"usergroups": [{"id": group, "handle": group.lower()} for group in self._groups()]}

    def _group_members(self, arguments: Json) -> Json:
        if arguments.get("usergroup") not in self._groups():
            raise Refusal("no_such_subteam")
        return {"users": self._groups()[arguments["usergroup"]]}

    def _groups(self) -> dict[str, list[str]]:
        if not self._workspace.paid_plan:
            raise Refusal("plan_upgrade_required")
        return self._workspace.groups

    # Files

    def _file_info(self, arguments: Json) -> Json:
        if not (file := self._workspace.files.get(arguments.get("file", ""))):
            raise Refusal("file_not_found")
        return {"file": file.json()}

    def _start_upload(self, arguments: Json) -> Json:
        if not self._workspace.uploads_enabled:
            raise Refusal("file_uploads_disabled")
        if not arguments.get("filename") or int(arguments.get("length", 0)) < 1:
            raise Refusal("invalid_arguments", "needs a filename, and a length of at least 1")
        file = self._workspace.add_file(arguments["filename"], BOT_USER)
        self.awaited_uploads[file.id] = int(arguments["length"])
        return {"file_id": file.id, "upload_url": f"{self._workspace.url}/upload/{file.id}"}

    def _complete_upload(self, arguments: Json) -> Json:
        workspace, named = self._workspace, _json(arguments, "files")
        if not named:
            raise Refusal("invalid_arguments")
        target = arguments.get("channel_id") or arguments.get("channels")
        channel = self._writable({"channel": target}) if target else None
        files = [workspace.files[each["id"]] for each in named if each.get("id") in self.awaited_uploads]
        if len(files) < len(named) or any(
            len(file.content) != self.awaited_uploads[file.id] for file in files
        ):
            raise Refusal("file_not_found")
        for file, each in zip(files, named, strict=True):
            file.title = each.get("title") or ""
            del self.awaited_uploads[file.id]
        workspace.uploads += files
        if channel:
            text, thread_ts = arguments.get("initial_comment") or "", arguments.get("thread_ts")
            message = Message(channel.id, "", BOT_USER, text, thread_ts, files=files, bot_id=BOT)
            self._unshared.append(message)
            if workspace.shares_late:
                asyncio.get_running_loop().call_later(LATEST_SHARE, self._share, message)
            else:
                self._share(message)
        return {"files": [file.json() for file in files]}

    def _share(self, message: Message) -> None:
        if message in self._unshared:
            self._unshared.remove(message)
            message.ts = self._workspace.new_ts()
            self._note_noise(self._workspace.store(message), {})
            self._workspace.announce(message.channel, {**message.json(), "subtype": "file_share"})

    # Looking things up

    def _channel(self, arguments: Json) -> Channel:
        channel = self._workspace.channels.get(arguments.get("channel", ""))
        if channel is None or not (channel.joined or channel.kind == "channel"):
            raise Refusal("channel_not_found")
        return channel

    def _joined(self, arguments: Json) -> Channel:
        if not (channel := self._channel(arguments)).joined:
            raise Refusal("not_in_channel")
        return channel

    def _readable(self, arguments: Json) -> Channel:
        self._workspace.need(self._channel(arguments).scope("history"))
        return self._joined(arguments)

    def _writable(self, arguments: Json) -> Channel:
        if (channel := self._joined(arguments)).archived:
            raise Refusal("is_archived")
        return channel

    def _message(self, arguments: Json, name: str) -> Message:
        if not (message := self._workspace.find(self._joined(arguments).id, arguments.get(name, ""))):
            raise Refusal("message_not_found")
        return message

    def _page(self, name: str, items: Sequence[Any], arguments: Json) -> Json:
        start = int(arguments.get("cursor") or 0)
        end = start + min(int(arguments.get("limit") or 100), self._workspace.max_page_size)
        more = end < len(items)
        cursor = {"next_cursor": str(end) if more else ""}
        return {name: list(items[start:end]), "has_more": more, "response_metadata": cursor}


def _json(arguments: Json, name: str) -> Any:
    value = arguments.get(name)
    return json.loads(value) if value and isinstance(value, str) else value


def _flag(arguments: Json, name: str, default: bool = False) -> bool:
    return str(arguments.get(name, default)).lower() in ("1", "true")
