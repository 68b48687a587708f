"""One receipt in words, the same in the terminal and the viewer. All of it is plain text."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from bot.receipts.receipt import Receipt

Lines = list[tuple[str, str]]

_RESULTS = {
    "succeeded": "Succeeded",
    "failed": "Failed",
    "unknown": "Unknown: it began, and whether it took effect could not be seen",
    "started": "Begun, with no outcome yet",
    "approved": "Approved, and not begun",
    "denied": "Not done: denied",
    "expired": "Not done: nobody decided in time",
    "superseded": "Not done: the card was withdrawn",
}
_SPELLINGS = {"sha": "SHA", "sha256": "SHA-256", "github": "GitHub", "mcp": "MCP", "pr": "PR"}
_PHRASES = ("rules", "grants")  # other lists stay JSON, where the bounds of each item matter
_PARTS = {"approve_commit": "the commit", "approve_push": "the commit and the push"}


def story(receipt: Receipt, name: Callable[[str], str] = str) -> Lines:
    """Labels and their text. `name` turns a Slack id into what to call that person."""
    lines = [
        ("Asked by", name(receipt.requester) if receipt.requester else ""),
        ("Repository", receipt.repo or ""),
        ("Shown" if receipt.had_card else "Change", _shown(receipt.shown)),
        ("Decision", decision(receipt, name)),
        ("Token", "\nthen ".join(map(_scope, receipt.tokens))),
        ("Result", _result(receipt)),
        *details({key: value for key, value in receipt.evidence.items() if key != "url"}),
    ]
    return [(label, text) for label, text in lines if text]


def decision(receipt: Receipt, name: Callable[[str], str] = str) -> str:
    authority = receipt.authority
    if receipt.kind == "unshare" and receipt.requester:
        return f"Revoked by {name(receipt.requester)}, which needs no approval"
    if receipt.status in ("expired", "superseded"):
        return "No decision"
    approvers = ", ".join(map(name, receipt.approvers))
    if receipt.status == "denied":
        if authority.get("denied_by"):
            return f"Denied by {name(authority['denied_by'])}"
        if part := _PARTS.get(str(authority.get("choice"))):
            return f"Left out by {approvers}, who approved only {part}"
        return "Denied" + (f" by {approvers}" if approvers else "")
    match authority.get("by"):
        case "approval":
            lasting = ", for the whole run" if authority.get("choice") == "approve_run" else ""
            earlier = f" (in {authority['grant']})" if authority.get("grant") else ""
            return f"Approved by {approvers or 'nobody named'}{lasting}{earlier}"
        case "preference":
            return "Allowed by a standing preference"
        case "policy":
            return "Allowed by policy" + (f" ({authority['rule']})" if authority.get("rule") else "")
        case _:
            return ""


def details(values: Mapping[str, Any]) -> Lines:
    """Any object of an entry as labelled text, with nothing left out but what is empty."""
    return [
        (_label(key.removesuffix("_seconds")), _text(key, value))
        for key, value in values.items()
        if value is not None and value != ""
    ]


def _text(key: str, value: Any) -> str:
    with suppress(OverflowError, ValueError, OSError):
        if type(value) is int and key.endswith("_at"):
            return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M} UTC"
        if type(value) is int and key.endswith("_seconds"):
            return str(timedelta(seconds=value)).removesuffix(", 0:00:00")
    if key in _PHRASES and isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _label(key: str) -> str:
    words = " ".join(_SPELLINGS.get(word, word) for word in key.split("_"))
    return words[:1].upper() + words[1:]


def _result(receipt: Receipt) -> str:
    if receipt.status == "failed" and all(entry["type"] != "intent" for entry in receipt.entries):
        return "Not attempted"
    if receipt.errored:
        return "It ran, and ended with an error"
    return _RESULTS.get(receipt.status, receipt.status)


def _shown(shown: Mapping[str, Any]) -> str:
    lines = [str(shown["title"])] if shown.get("title") else []
    if (files := shown.get("files")) is not None:
        count = len(files) if isinstance(files, list | dict) else files
        noun = "file" if count == 1 else "files"
        lines.append(f"{count} {noun}, +{shown.get('added', 0)} -{shown.get('removed', 0)}")
        if isinstance(files, list):
            lines += [str(file.get("path", file) if isinstance(file, dict) else file) for file in files[:50]]
    reasons = shown.get("reasons") or []
    lines += map(str, reasons if isinstance(reasons, list) else [reasons])
    lines += [
        f"Check: {each.get('command')} (exit code {each.get('exit_code')})"
        for each in shown.get("checks", ())
    ]
    told = ("title", "files", "added", "removed", "reasons", "diff", "checks", "pull_request")
    rest = details({key: value for key, value in shown.items() if key not in told})
    return "\n".join(lines + [f"{label}: {text}" for label, text in rest])


def _scope(token: Mapping[str, Any]) -> str:
    permissions = ", ".join(f"{name}: {level}" for name, level in token.get("permissions", {}).items())
    return f"{permissions} on {', '.join(token.get('repositories', ()))}"
