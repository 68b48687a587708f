"""A card as Slack blocks: first the question, then the record of what was decided and what came of it."""

import re

from bot.chat.cards import PULL_REQUEST, QUESTION, REQUEST_CHANGES, CardAction, CardMessage, CardView
from bot.chat.markup import clip, escape, fit
from bot.chat.messages import Button
from bot.chat.wording import count, moment, people
from bot.slack.blocks import Block, Post, actions, code, context, literal, section, small_print

MAX_REASONS = 2400
_STATES = {
    "authorised": "approved",
    "started": "under way",
    "succeeded": "done",
    "failed": "*failed*",
    "unknown": "*outcome unknown*",
    "withheld": "not done",
}
_MARKS = {"passed": ":white_check_mark:", "doubtful": ":warning:", "failed": ":x:", "absent": ":warning:"}
_VERDICTS = {
    "approved": ":white_check_mark: *Approved*",
    "denied": ":no_entry_sign: *Denied*",
    "expired": ":hourglass: *Expired*",
    "superseded": ":leftwards_arrow_with_hook: *Superseded*",
}


def card_post(card: CardMessage) -> Post:
    is_pending, is_question = card.state == "pending", card.kind == QUESTION
    if is_question:
        lead, rest = "Question", _answers(card) if is_pending else [_answered(card)]
    elif is_pending:
        lead, rest = "Approval needed", _choices(card)
    else:
        lead, rest = card.state.capitalize(), _record(card)
    return Post("card", f"{lead}: {fit(card.view.summary, 300)}", [*_subject(card.view), *rest])


def _subject(view: CardView) -> list[Block]:
    blocks = [section(f"*{escape(view.heading)}*")]
    if view.proof:
        verdict, *details = view.proof.lines
        blocks[:0] = [
            section(f"{_MARKS[view.proof.status]} *{escape(verdict)}*"),
            small_print("\n".join(clip(line, 250) for line in details)),
        ]
    if view.about:
        blocks.append({"type": "section", "text": literal(view.about)})
    if view.reasons:
        room = max(MAX_REASONS // len(view.reasons), 100)  # so that a long one cannot crowd out the rest
        mark = "⚠ " if view.about else ""  # to set them apart from the model's words
        reasons = clip("\n".join(clip(mark + reason, room - 1) for reason in view.reasons), MAX_REASONS)
        blocks.append({"type": "section", "text": literal(reasons)})
    if view.facts:
        blocks.append(context(" · ".join(f"*{label}* {_fact(label, value)}" for label, value in view.facts)))
    for passage in view.passages:
        label = fit(passage.label, 200)
        if passage.attached_as:
            label += f" (shortened: all of it is in the file {escape(passage.attached_as)})"
        blocks += [context(label), code(passage.text)]
    if view.files:  # Slack shows a file late, so it may be far from the card
        blocks.append(
            context("Attached: " + ", ".join(f"<{url}|{escape(name)}>" for name, url in view.files))
        )
    for id, name in view.images:
        title = literal(clip(f"Attached by the model: {name}", 200))
        blocks.append({"type": "image", "slack_file": {"id": id}, "alt_text": name, "title": title})
    return blocks


def _fact(label: str, value: str) -> str:
    if label == PULL_REQUEST and (address := re.fullmatch(r"https?://[\w.:/-]{1,270}/(\d{1,12})", value)):
        return f"<{value}|#{address[1]}>"
    return fit(value, 300)


def _choices(card: CardMessage) -> list[Block]:
    view, asked_for = card.view, ", ".join(dict.fromkeys(action.noun for action in card.actions))
    lines = [
        f"*Approving allows:* {asked_for}",
        view.who_can_approve(card.voters),
        f"Asked by <@{view.requester}> · Expires {moment(card.expires_at)}",
    ]
    if view.approvals_needed > 1 and len(card.voters) < view.approvals_needed:
        so_far = f": {people(card.voters)}" if card.voters else ""
        lines.append(f"{len(card.voters)} of {view.approvals_needed} approvals{so_far}")
    elif card.voters:
        lines.append(f"Approved so far by {people(card.voters)}, which is not enough without another author.")
    approvals = [
        Button(action_id, label, card.id, "primary" if action_id == "approve" else None)
        for action_id, label in (view.choices if view.candidates(card.voters) else ())
    ]
    deny, reading = Button("deny", "Deny", card.id, "danger"), _documents(card)
    if view.revisable:  # too many for one row, so the three decisions come first
        rows = [
            [*approvals[:1], Button(REQUEST_CHANGES, "Request changes", card.id), deny],
            reading + approvals[1:],
        ]
    else:
        rows = [[*approvals, deny, *reading]]
    return [context("\n".join(lines)), *(actions(*row) for row in rows if row)]


def _documents(card: CardMessage) -> list[Button]:
    return [Button(action_id, label, card.id) for action_id, label in card.view.documents]


def _answers(card: CardMessage) -> list[Block]:
    buttons = [Button(action_id, label, card.id) for action_id, label in card.view.choices]
    how = "Press an answer, or mention me with your own." if buttons else "Mention me with your answer."
    hint = context(f"For <@{card.view.requester}>. {how} Expires {moment(card.expires_at)}")
    return [hint, actions(*buttons)] if buttons else [hint]


def _answered(card: CardMessage) -> Block:
    verdict = ":speech_balloon: *Answered*" if card.state == "approved" else _VERDICTS[card.state]
    return section(f"{verdict} {card.closed_because}")


def _record(card: CardMessage) -> list[Block]:
    verdict = f"{_VERDICTS[card.state]} {card.closed_because}"
    links = [f"<{url}|{_link_label(each)}>" for each in card.actions if (url := each.evidence.get("url"))]
    failures = [action.warning for action in card.actions if action.warning]
    receipts = map(_receipt_line, card.actions)
    blocks = [
        section("\n".join([verdict, *links, *failures[:1]])),
        context("\n".join([*receipts, f"Chain head `{card.head}`"])),
    ]
    if card.state not in ("approved", "denied"):
        return blocks
    undo = [Button("undo", "Undo", card.id)] if card.can_undo else []
    return [*blocks, actions(Button("receipts", "Receipts", card.id), *_documents(card), *undo)]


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
