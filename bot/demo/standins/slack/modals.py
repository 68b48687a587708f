"""Modals: the trigger that lets an app open one, and the view that each person has open."""

import time
from dataclasses import dataclass, field
from typing import Any

from bot.demo.standins.slack.blocks import check_modal
from bot.demo.standins.slack.records import Json, Refusal, buttons_in, words_in


@dataclass(eq=False)
class Modal:
    """A modal as it stands now: an update changes it in place."""

    user: str
    view: Json

    @property
    def blocks(self) -> list[Json]:
        return list(self.view["blocks"])

    @property
    def buttons(self) -> dict[str, Json]:
        return buttons_in(self.blocks)

    @property
    def content(self) -> str:
        return words_in(self.blocks)

    def filled(self, text: str) -> Json:
        """The view as Slack submits it, with `text` typed in each input."""
        inputs = [block for block in self.blocks if block["type"] == "input"]
        if "submit" not in self.view or not (text or all(block.get("optional") for block in inputs)):
            raise LookupError("Slack would not let this modal be submitted.")
        typed = {"type": "plain_text_input", "value": text or None}
        values = {
            block.get("block_id", "input"): {block["element"].get("action_id", "text"): typed}
            for block in inputs
        }
        return {**self.view, "state": {"values": values}}


@dataclass
class Modals:
    open: dict[str, Modal] = field(default_factory=dict)
    """By user."""
    trigger_lifetime: float = 3.0
    _triggers: dict[str, tuple[str, float] | None] = field(default_factory=dict)

    def offer(self, trigger: str, user: str) -> str:
        self._triggers[trigger] = (user, time.monotonic())
        return trigger

    def show(self, trigger: str, view: Any, view_id: str) -> Json:
        if trigger not in self._triggers:
            raise Refusal("invalid_trigger_id")
        if (offered := self._triggers[trigger]) is None:
            raise Refusal("exchanged_trigger_id")
        user, since = offered
        if time.monotonic() - since > self.trigger_lifetime:
            raise Refusal("expired_trigger_id")
        check_modal(view)
        self._triggers[trigger] = None
        self.open[user] = Modal(user, {"private_metadata": "", **view, "id": view_id})
        return {"view": self.open[user].view}

    def update(self, view_id: str, view: Any) -> Json:
        modal = next((each for each in self.open.values() if each.view["id"] == view_id), None)
        if modal is None:
            raise Refusal("not_found")
        check_modal(view)
        modal.view = {"private_metadata": "", **view, "id": view_id}
        return {"view": modal.view}
