"""A card as Slack blocks: first the question, then the record of what was decided and what came of it."""

import re
from collections.abc import Sequence

from bot.slack.blocks import Block, Post, actions, button, clip, code, context, fit, literal, markup, section
from bot.slack.text import escape
from bot.slack.views import PULL_REQUEST, CardView, load_view
from bot.slack.wording import count, moment, people
from bot.store.tables import Card, Permit

MAX_REASONS = 2400
AUTHORITY_NAMES = {
    "bash": "command",
    "network": "network",
    "commit": "commit",
    "push": "push",
    "pull_request": "pull request",
    "comment": "comment",
    "share": "share",
    "mcp": "MCP call",
    "upload": "file",
}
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


def card_post(card: Card, permits: Sequence[Permit]) -> Post:
    view = load_view(card.view)
    blocks = _subject(view)
    if card.state == "pending":
        blocks += _question(card, view, permits)
        lead = "Approval needed"
    else:
        blocks += _record(card, permits)
        lead = card.state.capitalize()
    return Post("card", f"{lead}: {fit(view.summary, 300)}", blocks)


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


def _question(card: Card, view: CardView, permits: Sequence[Permit]) -> list[Block]:
    asked_for = ", ".join(AUTHORITY_NAMES[permit.kind] for permit in permits)
    who = people(view.approvers[:20]) or "nobody (the operator has listed no approvers)"
    lines = [f"*Approving allows:* {asked_for}", f"Asked by <@{view.requester}> · Can be approved by {who}"]
    if view.approvals_needed > 1:
        so_far = f": {people(card.votes)}" if card.votes else ""
        lines.append(f"{len(card.votes)} of {view.approvals_needed} approvals{so_far}")
    lines.append(f"Expires {moment(card.expires_at)}")
    buttons = [
        button(action_id, label, card.id, "primary" if action_id == "approve" else None)
        for action_id, label in view.choices
    ]
    return [context("\n".join(lines)), actions(*buttons, button("deny", "Deny", card.id, "danger"))]


def _record(card: Card, permits: Sequence[Permit]) -> list[Block]:
    verdict = f"{_VERDICTS[card.state]} {card.closed_because}"
    links = [f"<{url}|{_link_label(p)}>" for p in permits if (url := p.evidence.get("url"))]
    failures = [failure_line(permit) for permit in permits if permit.state in ("failed", "unknown")]
    receipts = [_receipt_line(permit) for permit in permits]
    blocks = [
        section("\n".join([verdict, *links, *failures[:1]])),
        context("\n".join([*receipts, f"Chain head `{card.head}`"])),
    ]
    was_decided = card.state in ("approved", "denied")
    return [*blocks, actions(button("receipts", "Receipts", card.id))] if was_decided else blocks


def failure_line(permit: Permit) -> str:
    """mrkdwn, for a permit whose outcome is failed or unknown."""
    verdict = "failed" if permit.state == "failed" else "may or may not have happened"
    cause = fit(permit.evidence.get("error", ""), 900)
    return f":warning: The {AUTHORITY_NAMES[permit.kind]} {verdict}. {cause}".strip()


def _link_label(permit: Permit) -> str:
    number = permit.evidence.get("number")
    return f"Pull request #{number}" if permit.kind == "pull_request" else "See it on GitHub"


def _receipt_line(permit: Permit) -> str:
    evidence = permit.evidence
    detail = ""
    if "exit_code" in evidence:
        detail = f", exit code {evidence['exit_code']}"
    elif "sha" in evidence:
        detail = f", `{evidence['sha'][:10]}`"
    elif "connections" in evidence:
        connections = sum(evidence["connections"].values())
        detail = f", {count(connections, 'connection') if connections else 'no connection'}"
    return f"Receipt `{permit.id}` {AUTHORITY_NAMES[permit.kind]}: {_STATES[permit.state]}{detail}"
