from itertools import combinations, product

import pytest

from policies import ApprovalRule, Candidates, Person, candidates, is_approved, may_approve, may_deny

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


PEOPLE = ["U1", "U2", "U3", "U4"]


def subsets(items):
    return [set(chosen) for size in range(len(items) + 1) for chosen in combinations(items, size)]


@pytest.mark.parametrize("needed", [1, 2])
def test_whoever_clicks_every_authors_work_is_approved_by_others_and_the_card_knows_who_can(needed):
    for listed, authors in product(subsets(PEOPLE), subsets(PEOPLE)[1:]):
        rule = ApprovalRule(tuple(listed), second_person=True, approvals_needed=needed)
        able = [
            each for each in PEOPLE if not may_approve(Person(each), rule, requester="U1", authors=authors)
        ]
        enough = [ids for ids in subsets(able) if is_approved([*map(Person, ids)], rule, authors=authors)]
        for ids in enough:
            assert len(ids & listed) >= needed
            assert all(len(ids - {author}) >= needed for author in authors)
        named = candidates(rule, requester="U1", authors=authors)
        assert bool(named) == bool(enough)
        if named:
            assert {*named.independent, *named.authors} in enough


def test_asking_a_question_makes_nobody_an_author():
    rule = ApprovalRule(approvers=("U2",), second_person=True)
    assert may_approve(Person("U2"), rule, requester="U2", authors=["U1"]) is None
    assert may_approve(Person("U1"), rule, requester="U2", authors=["U1"]).rule == "second-person"


def test_a_reviewer_who_asked_for_changes_approves_only_with_another_author():
    rule, authors = ApprovalRule(approvers=("U2",), second_person=True), ["U1", "U2"]
    assert not is_approved([Person("U2")], rule, authors=authors)
    assert not is_approved([Person("U1")], rule, authors=authors)
    assert is_approved([Person("U1"), Person("U2")], rule, authors=authors)
    assert candidates(rule, requester="U2", authors=authors, already=["U2"]) == Candidates(authors=("U1",))
