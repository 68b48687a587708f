import pytest

from policies import ApprovalRule, Person, may_approve, may_deny

TEAM = ApprovalRule(approvers=("U1", "U2", "S1"))
TWO_PERSON = ApprovalRule(approvers=("U1", "U2", "U3"), second_person=True, approvals_needed=2)


@pytest.mark.parametrize(
    ("person", "rule", "refusal"),
    [
        (Person("U1"), ApprovalRule(), None),
        (Person("U2"), ApprovalRule(), "not-requester"),
        (Person("U1"), ApprovalRule(approvers=()), "no-approvers"),
        (Person("U1"), ApprovalRule(second_person=True), "no-approvers"),
        (Person("U1"), ApprovalRule(approvers=("U2",)), "not-approver"),
        (Person("U9", groups=frozenset({"S1"})), TEAM, None),
        (Person("U9", groups=frozenset({"S2"})), TEAM, "not-approver"),
        (Person("U1", is_guest=True), ApprovalRule(), "guest"),
        (Person("U2", is_bot=True), TEAM, "bot"),
        (Person("U2", is_external=True), TEAM, "external"),
        (Person("U1"), TWO_PERSON, "second-person"),
        (Person("U2"), TWO_PERSON, "second-person"),
        (Person("U3"), TWO_PERSON, None),
    ],
)
def test_who_may_approve(person, rule, refusal):
    reason = may_approve(person, rule, requester="U1", instructors=["U2"], already=[])
    assert (reason and reason.rule) == refusal


def test_nobody_counts_twice():
    assert may_approve(Person("U3"), TWO_PERSON, requester="U1", already=["U3"]).rule == "already-approved"


def test_the_requester_and_approvers_may_deny_and_nobody_else():
    assert may_deny(Person("U7", is_guest=True), ApprovalRule(approvers=()), requester="U7") is None
    assert may_deny(Person("U2"), TEAM, requester="U7") is None
    assert may_deny(Person("U9"), TEAM, requester="U7").rule == "not-approver"
    assert may_deny(Person("U2", is_guest=True), TEAM, requester="U7").rule == "guest"
