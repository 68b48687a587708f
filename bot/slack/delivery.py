"""Getting the outbox to Slack: in order, and each message once, whatever happened to the last attempt."""

import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

import structlog

from bot.chat.service import SlackError
from bot.engine.fence import Fence
from bot.gate import Approvals
from bot.slack.api import BAD_TOKEN, Slack
from bot.slack.blocks import Post
from bot.slack.deleted import DeletedThreads, is_post_of
from bot.slack.progress import UpdateBudget
from bot.store.tables import Card, OutboxItem, Thread
from bot.store.threads import Claim
from bot.telemetry import Telemetry

log = structlog.get_logger()

MAX_ATTEMPTS = 6000  # about a day
LONGEST_BACKOFF = 15.0
SPACING = 1.0  # Slack takes about one post a second in a channel, and as many updates in a workspace
# Someone can invite the bot back. A private channel that it has left is "not found".
_OUT_OF_CHANNEL = {"not_in_channel", "channel_not_found", "is_archived"}
TOO_LONG = "msg_blocks_too_long"  # Slack does not say what the limit is
_BAD_BLOCKS = {"invalid_blocks", "invalid_blocks_format", TOO_LONG, "msg_too_long"}
STORAGE_METADATA = {"event_type": "sayso_notice", "event_payload": {"key": "storage"}}
CANNOT_WRITE = ":warning: I cannot write to my database (the disk may be full, or the server unreachable)"
STALLED = (
    f"{CANNOT_WRITE}, so I have stopped making changes. Nothing is lost: I will carry on from here when an "
    "operator has fixed it."
)


@dataclass(frozen=True)
class Delivery:
    slack: Slack
    budget: UpdateBudget
    fence: Fence
    approvals: Approvals
    telemetry: Telemetry
    deleted: DeletedThreads
    _next_turn: dict[str, float] = field(default_factory=dict)  # by channel, while Slack limits its rate

    async def say_stalled(self, thread: Thread) -> None:
        """The one message that cannot go through the outbox."""
        with suppress(SlackError):
            place = {"channel": thread.channel, "thread_ts": thread.ts, "metadata": STORAGE_METADATA}
            await self.slack.send("chat.postMessage", text=STALLED, **place)

    async def deliver_next(self, claim: Claim, items: Sequence[OutboxItem]) -> bool:
        """Sends the first of `items` that is due. False if none is."""
        item = next((item for item in items if item.due_at <= time.time()), None)
        if item is None:
            return False
        post = Post(**item.body)
        try:
            if not post.channel and self.deleted.includes(claim.thread):
                await self.deleted.end_runs(claim)
                await self._mark(claim, item, item.ts, item.revision)
            elif item.ts:
                await self._update(claim, item, post)
                await self._mark(claim, item, item.ts, item.revision)
            elif post.ahead:
                await self._post_ahead(claim, item, post)
            else:
                ts, revision = await self._post_once(claim, item, post, item.key)
                if post.channel or not self.deleted.includes(claim.thread):
                    await self._mark(claim, item, ts, revision)
        except SlackError as error:
            await self._failed(claim, item, post, error)
        return True

    async def _post_ahead(self, claim: Claim, sent: OutboxItem, post: Post) -> None:
        first, *others = post.ahead
        key = f"{sent.key}:{zlib.crc32(repr(post.ahead).encode()):x}"
        await self._post_once(claim, sent, replace(post, kind="part", blocks=first), key)
        async with claim.change() as change:
            item = await change.session.get_one(OutboxItem, sent.id)
            item.attempts = 0
            if item.revision == sent.revision:
                item.body = asdict(replace(post, ahead=others))

    async def _post_once(
        self, claim: Claim, item: OutboxItem, post: Post, key: str
    ) -> tuple[str | None, int]:
        """The message's `ts`, and the revision that it shows."""
        if item.attempts and (found := await self._find(claim.thread, item, post, key)):
            return found, 1  # of a later revision, we cannot tell which
        if not post.channel and self.deleted.includes(claim.thread):
            return None, item.revision
        return await self._post(claim, item, post, key), item.revision

    async def _post(self, claim: Claim, item: OutboxItem, post: Post, key: str) -> str | None:
        thread = claim.thread
        async with claim.change() as change:
            (await change.session.get_one(OutboxItem, item.id)).attempts += 1
        await self.fence(claim)
        if post.private_to:
            await self.slack.call(
                "chat.postEphemeral",
                channel=post.channel or thread.channel,
                thread_ts=None if post.channel else thread.ts,
                user=post.private_to,
                text=post.text,
                blocks=post.blocks or None,
            )
            return None
        posted = await self.slack.call(
            "chat.postMessage",
            channel=post.channel or thread.channel,
            thread_ts=None if post.channel else thread.ts,
            text=post.text,
            blocks=post.blocks or None,
            unfurl_links=False,
            unfurl_media=False,
            metadata={"event_type": f"sayso_{post.kind}", "event_payload": {"key": key}},
        )
        if not post.channel and not posted.get("message", {}).get("thread_ts"):
            await self.deleted.look_into(thread, key)
        return str(posted["ts"])

    async def _update(self, claim: Claim, item: OutboxItem, post: Post) -> None:
        self.budget.spend()
        await self.fence(claim)
        channel = post.channel or claim.thread.channel
        await self.slack.call("chat.update", channel=channel, ts=item.ts, text=post.text, blocks=post.blocks)

    async def _find(self, thread: Thread, item: OutboxItem, post: Post, key: str) -> str | None:
        """An earlier attempt may have worked without our hearing of it."""
        if post.private_to:  # these cannot be read back
            return None
        if post.channel:
            messages = self.slack.messages(post.channel, None, oldest=f"{item.created_at - 3600:.6f}")
        else:
            messages = self.slack.messages(thread.channel, thread.ts)
        try:
            async for message in messages:
                if is_post_of(self.slack, message, key):
                    return str(message["ts"])
        except SlackError as error:
            if error.is_passing:
                raise
            if error.code == "thread_not_found":
                await self.deleted.look_into(thread, key)
                return None
            log.warning("cannot look for an earlier post, so it may appear twice", cause=str(error))
        return None

    async def _mark(self, claim: Claim, sent: OutboxItem, ts: str | None, revision: int) -> None:
        async with claim.change() as change:
            item = await change.session.get_one(OutboxItem, sent.id)
            item.ts, item.delivered, item.attempts = ts, revision, 0
            if item.delivered == item.revision:
                item.body = {}  # it may hold a link or a code that only its reader should have

    async def _failed(self, claim: Claim, sent: OutboxItem, post: Post, error: SlackError) -> None:
        log.warning("Slack did not take a message", kind=post.kind, cause=str(error))
        if error.retry_after:
            self.budget.pause(error.retry_after)
        async with claim.change() as change:
            item = await change.session.get_one(OutboxItem, sent.id)
            may_pass = error.is_passing or error.code in BAD_TOKEN | _OUT_OF_CHANNEL
            if error.retry_after is not None:  # nothing was posted, so there will be nothing more to look for
                channel = "" if item.ts else post.channel or claim.thread.channel
                item.attempts, item.due_at = sent.attempts, self._take_turn(channel, error.retry_after)
            elif may_pass and sent.attempts < MAX_ATTEMPTS:
                item.attempts = sent.attempts + 1
                item.due_at = time.time() + min(0.25 * 2 ** min(item.attempts, 10), LONGEST_BACKOFF)
            elif error.code in _BAD_BLOCKS and any(block["type"] == "image" for block in post.blocks):
                # Slack refuses an image that it is still processing. The file is in the thread all the same.
                blocks = [block for block in item.body["blocks"] if block["type"] != "image"]
                item.body = item.body | {"blocks": blocks}
            elif error.code == TOO_LONG and item.revision == sent.revision and (shorter := _halved(post)):
                # An update cannot add a message, so it keeps the lower half, which has the outcome.
                item.body, item.attempts = asdict(replace(shorter, ahead=()) if item.ts else shorter), 0
            elif post.kind == "card" and not item.ts:
                if (card := await change.session.get_one(Card, item.key)).state == "pending":
                    await self.approvals.could_not_post(change, card, str(error))
                self._give_up(item, post, error)
            elif item.revision != sent.revision:
                pass  # what was refused is out of date, and the new version gets its own try
            elif error.code in _BAD_BLOCKS and post.blocks:
                item.body = asdict(replace(post, blocks=[]))
            else:
                self._give_up(item, post, error)

    def _take_turn(self, channel: str, retry_after: float) -> float:
        """Messages that were turned away line up, or all of them would come back at once, again and again."""
        turn = max(time.time() + retry_after, self._next_turn.get(channel, 0))
        self._next_turn[channel] = turn + SPACING
        return turn

    def _give_up(self, item: OutboxItem, post: Post, error: SlackError) -> None:
        log.error("a message was given up", kind=post.kind, key=item.key, cause=str(error))
        self.telemetry.gave_up("message")
        item.delivered = item.revision


def _halved(post: Post) -> Post | None:
    """The same content, with the next message to be sent cut in two. None if that is a single block."""
    messages = [*post.ahead, post.blocks]
    if not (half := len(messages[0]) // 2):
        return None
    messages[:1] = messages[0][:half], messages[0][half:]
    return replace(post, ahead=messages[:-1], blocks=messages[-1])
