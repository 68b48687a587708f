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


@dataclass(frozen=True)
class Candidates:
    """`independent` holds users and user groups. `authors` can approve only together with another author."""

    independent: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.independent or self.authors)


_NOT_APPROVER = Reason("not-approver", "You are not one of this repository's approvers.")
_ALREADY = Reason("already-approved", "You have already approved this. It needs another approver too.")


def may_approve(
    person: Person,
    rule: ApprovalRule,
    *,
    requester: str,
    instructors: Collection[str] = (),
    already: Collection[str] = (),
    authors: Collection[str] | None = None,
) -> Reason | None:
    """`already` have approved this card.

    For a change, give its `authors`: under `second_person`, several may approve it together. For anything
    else the requester and the `instructors` may not approve at all.
    """
    if outsider := _outsider(person):
        return outsider
    if rule.second_person and rule.approvers and authors is not None:
        return _may_approve_change(person, rule, set(authors) or {requester}, already)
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
        return _NOT_APPROVER
    if rule.second_person and (person.id == requester or person.id in instructors):
        return Reason(
            "second-person", "You gave instructions for this work, so someone else must approve it."
        )
    return _ALREADY if person.id in already else None


def _may_approve_change(
    person: Person, rule: ApprovalRule, authors: set[str], already: Collection[str]
) -> Reason | None:
    if authors == {person.id}:
        return Reason("second-person", "You are this change's only author, so someone else must approve it.")
    # An author who is no approver can still vouch for what the other authors wrote.
    if not _listed(person, rule) and person.id not in authors:
        return _NOT_APPROVER
    return _ALREADY if person.id in already else None


def is_approved(people: Collection[Person], rule: ApprovalRule, *, authors: Collection[str] = ()) -> bool:
    """Whether these approvals, each of which `may_approve` accepts, are enough.

    Under `second_person` nobody's approval counts for their own work. The list's members must suffice too.
    """
    ids = {person.id for person in people}
    if not rule.second_person:
        return len(ids) >= rule.approvals_needed
    listed = {person.id for person in people if _listed(person, rule)}
    return all(len(counted) >= rule.approvals_needed for counted in (listed, *(ids - {a} for a in authors)))


def candidates(
    rule: ApprovalRule, *, requester: str, authors: Collection[str] = (), already: Collection[str] = ()
) -> Candidates:
    """Who can still approve. A user group is taken to have enough members who are not authors."""
    if rule.approvers is None:
        able = not rule.second_person and rule.approvals_needed == 1
        return Candidates((requester,) if able else ())
    own = list(dict.fromkeys(authors or [requester])) if rule.second_person else []
    independent = [entry for entry in dict.fromkeys(rule.approvers) if entry not in own]
    together = own if len(own) > 1 else []
    has_group = any(entry.startswith("S") for entry in independent)
    if not has_group and not is_approved(
        [Person(each) for each in (*independent, *together)], rule, authors=own
    ):
        return Candidates()
    if not any(author in rule.approvers for author in together):
        together = []  # they would add nothing to the approvals that are needed anyway
    return Candidates(
        tuple(entry for entry in independent if entry not in already),
        tuple(author for author in together if author not in already),
    )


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
