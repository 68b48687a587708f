"""Modals. Slack gives three seconds to open one, so they are drawn here and not through the outbox."""

import asyncio
from dataclasses import dataclass

from bot.chat import documents
from bot.chat.cards import REQUEST_CHANGES, load_view
from bot.chat.messages import Button
from bot.chat.requests import Click
from bot.chat.service import SlackError
from bot.slack.api import Slack
from bot.slack.blocks import Block, actions, code, literal, small_print
from bot.store import Database, blobs
from bot.store.tables import Card, Json, Thread

OPENERS = ("review_diff", "review_update", "check_log", REQUEST_CHANGES)
PAGERS = ("page_previous", "page_next")
MAX_CHANGES = 3000  # Slack's own limit for a text input
NOT_OPENED = "Slack did not let me open that in time. Press the button again."


@dataclass(frozen=True)
class Modals:
    """Whoever can see a card may read its documents, as they may the files beside it."""

    slack: Slack
    database: Database

    async def open(self, click: Click, trigger: str, thread_ts: str | None) -> None:
        is_form = click.button == REQUEST_CHANGES
        view = _changes_form(click) if is_form else _modal("Sayso", [small_print("Loading…")])
        try:
            opened = await self.slack.call("views.open", trigger_id=trigger, view=view)
        except SlackError:
            place = {"channel": click.channel, "thread_ts": thread_ts, "user": click.person}
            await self.slack.send("chat.postEphemeral", text=NOT_OPENED, **place)
            raise
        if not is_form:
            await self._show(opened["view"]["id"], click.channel, click.value, click.button, 0)

    async def turn_page(self, view: Json, value: str) -> None:
        channel, card_id, button = view["private_metadata"].split()
        await self._show(view["id"], channel, card_id, button, int(value))

    async def _show(self, view_id: str, channel: str | None, card_id: str, button: str, page: int) -> None:
        packed, view = None, _modal("Sayso", [small_print("That is no longer stored.")])
        async with self.database.read() as session:
            card = await session.get(Card, card_id)
            if card and (await session.get_one(Thread, card.thread_id)).channel == channel:
                packed = await blobs.get(session, card.thread_id, documents.blob_name(card.id, button))
        if card and packed:
            blocks = _page(await asyncio.to_thread(documents.pages, packed), page)
            title = dict(load_view(card.view).documents)[button]
            view = _modal(title, blocks) | {"private_metadata": f"{channel} {card_id} {button}"}
        await self.slack.send("views.update", view_id=view_id, view=view)


def submitted(body: Json) -> Click:
    """A submitted form is a click on the button that opened it, with the words typed."""
    view = body["view"]
    card_id, channel, message = view["private_metadata"].split()
    text = view["state"]["values"]["changes"]["text"]["value"] or ""
    return Click(f"form:{view['id']}", body["user"]["id"], REQUEST_CHANGES, card_id, channel, message, text)


def _changes_form(click: Click) -> Json:
    typed = {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": MAX_CHANGES}
    field = {
        "type": "input",
        "block_id": "changes",
        "label": literal("What should change?"),
        "hint": literal("This retires the card. Everyone in the thread will see what you write."),
        "element": typed,
    }
    return _modal("Request changes", [field]) | {
        "callback_id": REQUEST_CHANGES,
        "submit": literal("Send"),
        "private_metadata": f"{click.value} {click.channel} {click.message}",
    }


def _page(pages: list[list[documents.Section]], number: int) -> list[Block]:
    number = min(max(number, 0), len(pages) - 1)
    blocks = []
    for label, text in pages[number]:
        blocks += [*([small_print(label)] if label else []), code(text.removesuffix("\n"))]
    buttons = [
        Button(action, label, str(target))
        for action, label, target in zip(PAGERS, ("Previous", "Next"), (number - 1, number + 1), strict=True)
        if 0 <= target < len(pages)
    ]
    place = small_print(f"Page {number + 1} of {len(pages)}")
    return [place, *blocks, actions(*buttons)] if buttons else blocks


def _modal(title: str, blocks: list[Block]) -> Json:
    return {"type": "modal", "title": literal(title), "close": literal("Close"), "blocks": blocks}
