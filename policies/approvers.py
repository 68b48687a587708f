"""Who may decide a card. Each answer is None, or a reason fit for a private message."""

from collections.abc import Collection
from dataclasses import dataclass

from policies.verdicts import Reason


@dataclass(frozen=True)
class Person:
    """What Slack says of someone at the moment of the click. `groups` are user group ids."""

    id: str
    is_guest: bool = False
    is_bot: bool = False
    is_external: bool = False
    groups: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ApprovalRule:
    """`approvers` holds user and user group ids. None means the requester; empty means nobody."""

    approvers: tuple[str, ...] | None = None
    second_person: bool = False
    approvals_needed: int = 1


def may_approve(
    person: Person,
    rule: ApprovalRule,
    *,
    requester: str,
    instructors: Collection[str] = (),
    already: Collection[str] = (),
) -> Reason | None:
    """`instructors` gave instructions for this work; `already` have approved this card."""
    if outsider := _outsider(person):
        return outsider
    if rule.approvers is None:
        if rule.second_person:
            return Reason(
                "no-approvers",
                "This repository needs a second person's approval but lists no approvers. "
                "An operator can add `approvers` in sayso.toml.",
            )
        if person.id != requester:
            return Reason("not-requester", "Only the person who asked for this work can approve it.")
    elif not rule.approvers:
        return Reason(
            "no-approvers",
            "Nobody can approve actions in this repository. An operator can add `approvers` in sayso.toml.",
        )
    elif not _listed(person, rule):
        return Reason("not-approver", "You are not one of this repository's approvers.")
    if rule.second_person and (person.id == requester or person.id in instructors):
        return Reason(
            "second-person", "You gave instructions for this work, so someone else must approve it."
        )
    if person.id in already:
        return Reason("already-approved", "You have already approved this. It needs another approver too.")
    return None


def may_deny(person: Person, rule: ApprovalRule, *, requester: str) -> Reason | None:
    """Deny and Stop belong to the requester, whoever that is, and to every approver."""
    if person.id == requester and not person.is_bot:
        return None
    if outsider := _outsider(person):
        return outsider
    if _listed(person, rule):
        return None
    return Reason(
        "not-approver", "Only the person who asked for this work, or an approver, can deny or stop it."
    )


def _listed(person: Person, rule: ApprovalRule) -> bool:
    return any(entry == person.id or entry in person.groups for entry in rule.approvers or ())


def _outsider(person: Person) -> Reason | None:
    if person.is_bot:
        return Reason("bot", "Bots and apps cannot decide on actions.")
    if person.is_external:
        return Reason("external", "People from other organisations cannot decide on actions here.")
    if person.is_guest:
        return Reason("guest", "Guests cannot decide on actions. Ask a full member of this workspace.")
    return None
