"""A card as Slack blocks: first the question, then the record of what was decided and what came of it."""

import re

from bot.chat.cards import PULL_REQUEST, CardAction, CardMessage, CardView
from bot.chat.markup import clip, escape, fit
from bot.chat.messages import Button
from bot.chat.wording import count, moment, people
from bot.slack.blocks import Block, Post, actions, code, context, literal, markup, section

MAX_REASONS = 2400
_STATES = {
    "authorised": "approved",
    "started": "under way",
    "succeeded": "done",
    "failed": "*failed*",
    "unknown": "*outcome unknown*",
    "withheld": "not done",
}
_VERDICTS = {
    "approved": ":white_check_mark: *Approved*",
    "denied": ":no_entry_sign: *Denied*",
    "expired": ":hourglass: *Expired*",
    "superseded": ":leftwards_arrow_with_hook: *Superseded*",
}


def card_post(card: CardMessage) -> Post:
    is_pending = card.state == "pending"
    lead = "Approval needed" if is_pending else card.state.capitalize()
    blocks = [*_subject(card.view), *(_question(card) if is_pending else _record(card))]
    return Post("card", f"{lead}: {fit(card.view.summary, 300)}", blocks)


def _subject(view: CardView) -> list[Block]:
    blocks = [section(f"*{escape(view.heading)}*")]
    if view.reasons:
        room = max(MAX_REASONS // len(view.reasons), 100)  # so that a long one cannot crowd out the rest
        reasons = clip("\n".join(clip(reason, room - 1) for reason in view.reasons), MAX_REASONS)
        blocks.append({"type": "section", "text": literal(reasons)})
    if view.facts:
        fields = [markup(f"*{label}*\n{_fact(label, value)}") for label, value in view.facts]
        blocks.append({"type": "section", "fields": fields})
    for passage in view.passages:
        label = fit(passage.label, 200)
        if passage.attached_as:
            label += f" (shortened: all of it is in the file {escape(passage.attached_as)}, just above)"
        blocks += [context(label), code(passage.text)]
    return blocks


def _fact(label: str, value: str) -> str:
    if label == PULL_REQUEST and (address := re.fullmatch(r"https?://[\w.:/-]{1,270}/(\d{1,12})", value)):
        return f"<{value}|#{address[1]}>"
    return fit(value, 300)


def _question(card: CardMessage) -> list[Block]:
    view, asked_for = card.view, ", ".join(action.noun for action in card.actions)
    who = people(view.approvers[:20]) or "nobody (the operator has listed no approvers)"
    lines = [f"*Approving allows:* {asked_for}", f"Asked by <@{view.requester}> · Can be approved by {who}"]
    if view.approvals_needed > 1:
        so_far = f": {people(card.voters)}" if card.voters else ""
        lines.append(f"{len(card.voters)} of {view.approvals_needed} approvals{so_far}")
    lines.append(f"Expires {moment(card.expires_at)}")
    buttons = [
        Button(action_id, label, card.id, "primary" if action_id == "approve" else None)
        for action_id, label in view.choices
    ]
    return [context("\n".join(lines)), actions(*buttons, Button("deny", "Deny", card.id, "danger"))]


def _record(card: CardMessage) -> list[Block]:
    verdict = f"{_VERDICTS[card.state]} {card.closed_because}"
    links = [f"<{url}|{_link_label(each)}>" for each in card.actions if (url := each.evidence.get("url"))]
    failures = [action.warning for action in card.actions if action.warning]
    receipts = map(_receipt_line, card.actions)
    blocks = [
        section("\n".join([verdict, *links, *failures[:1]])),
        context("\n".join([*receipts, f"Chain head `{card.head}`"])),
    ]
    was_decided = card.state in ("approved", "denied")
    return [*blocks, actions(Button("receipts", "Receipts", card.id))] if was_decided else blocks


def _link_label(action: CardAction) -> str:
    number = action.evidence.get("number")
    return f"{action.noun.capitalize()} #{number}" if number else "See it on GitHub"


def _receipt_line(action: CardAction) -> str:
    evidence = action.evidence
    detail = ""
    if "exit_code" in evidence:
        detail = f", exit code {evidence['exit_code']}"
    elif "sha" in evidence:
        detail = f", `{evidence['sha'][:10]}`"
    elif "connections" in evidence:
        connections = sum(evidence["connections"].values())
        detail = f", {count(connections, 'connection') if connections else 'no connection'}"
    return f"Receipt `{action.receipt}` {action.noun}: {_STATES[action.state]}{detail}"
