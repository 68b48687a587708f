"""From a statement to what its check run shows."""

import json
import re
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.dsse import Envelope
from securesystemslib.signer import CryptoSigner  # type: ignore[attr-defined]

from bot.receipts.attestations.statement import PAYLOAD_TYPE, CheckResult, Person, Predicate, Statement
from github_ops.check_runs import CheckReport

SHOWN_CHECKS = 5


def report(statement: Statement, key: Ed25519PrivateKey) -> CheckReport:
    envelope = Envelope(statement.model_dump_json().encode(), PAYLOAD_TYPE, {})
    envelope.sign(CryptoSigner(key))
    facts = statement.predicate
    failed = sum(check.exit_code != 0 for check in facts.checks)
    checked = f"{failed} of {len(facts.checks)} checks failed" if failed else "checks passed"
    allowed = "Approved in Slack" if facts.authority == "approval" else "Pushed with no card"
    return CheckReport(
        conclusion="neutral" if failed else "success",
        title=f"{allowed}; {checked if facts.checks else 'no checks ran'}",
        summary="\n".join(f"- {line}" for line in _lines(facts)),
        text=f"For `sayso attest verify`:\n\n```json\n{json.dumps(envelope.to_dict())}\n```",
    )


def _lines(facts: Predicate) -> list[str]:
    others = [author for author in facts.authors if author.slack != facts.requester.slack]
    approved = f"**Approved by** {_people(facts.approvers)}"
    if facts.authority != "approval":
        approved = f"**Approved by** nobody's click: a standing {facts.authority} allowed it"
    elif {person.slack for person in facts.approvers} == {facts.requester.slack}:
        approved += ", who also asked for it"
    checks = sorted(facts.checks, key=lambda check: check.exit_code == 0)
    more = f"; and {len(checks) - SHOWN_CHECKS} more" if checks[SHOWN_CHECKS:] else ""
    return [
        f"**Asked for by** {_people([facts.requester])}" + (f", with {_people(others)}" if others else ""),
        approved,
        "**Checked:** "
        + ("; ".join(map(_check, checks[:SHOWN_CHECKS])) or "nothing ran on this commit")
        + more,
    ]


def _people(people: Sequence[Person]) -> str:
    return ", ".join(
        f"@{each.github}" if each.github else f"{_code(each.name)} (in Slack)" for each in people
    )


def _check(check: CheckResult) -> str:
    ending = "did not finish" if check.exit_code is None else f"failed with exit code {check.exit_code}"
    return f"{_code(check.command)} {'passed' if check.exit_code == 0 else ending}"


def _code(text: str) -> str:
    """A Markdown code span, which no text can break out of."""
    line = " ".join(text.split())
    line = line if len(line) <= 120 else f"{line[:119]}…"
    if not (longest := max(map(len, re.findall("`+", line)), default=0)):
        return f"`{line}`"
    return f"{'`' * (longest + 1)} {line} {'`' * (longest + 1)}"
