import pytest

from github_ops.rules import IntendedPush, obstacles
from tests.github_ops.fixtures import BRANCH, REPO


@pytest.fixture
def told(app, repo):
    async def told(branch=BRANCH, creates=True, signed=False, message="Fix it"):
        found = await obstacles(app, IntendedPush(REPO, branch, "main", creates, signed, message))
        return " ".join(f"[{each.stops}] {each}" for each in found)

    return told


def pattern(kind, operator, text, negate=False):
    return {
        "type": f"{kind}_pattern",
        "parameters": {"operator": operator, "pattern": text, "negate": negate},
    }


async def test_a_branch_in_the_way_of_the_prefix_is_named(repo, told):
    assert await told() == ""
    for name in ("sayso", "bots/ai"):
        await repo.move_branch(name, await repo.head())
    assert "[push] acme/app has a branch named `sayso`" in await told() and "`branch_prefix`" in await told()
    assert "named `bots/ai`" in await told("bots/ai/fix")
    assert await told("sayso-fix") == await told("bots/other/fix") == ""


async def test_signatures_stop_a_push_to_the_branch_and_a_merge_into_the_base(repo, told):
    repo.add_ruleset("main", "required_signatures")
    assert (await told()).startswith("[merge] `main` takes only signed commits")
    repo.add_ruleset("sayso/*", "required_signatures")
    assert (await told()).startswith("[push] A ruleset of acme/app takes only signed commits")
    assert await told(signed=True) == ""


async def test_a_restriction_counts_unless_the_app_may_bypass_it(repo, told):
    repo.add_ruleset("sayso/*", "creation")
    assert "forbids creating" in await told() and await told(creates=False) == ""
    repo.app_bypasses = True
    assert await told() == ""


async def test_rules_on_names_and_messages_are_applied_as_github_words_them(repo, told):
    repo.pattern_rules += [
        pattern("branch_name", "regex", "^(feature|fix)/"),
        pattern("commit_message", "starts_with", "WIP", negate=True),
        pattern("commit_message", "regex", r"\p{Greek}"),  # which only GitHub can read
    ]
    assert "name must match `^(feature|fix)/`" in await told()
    assert "message must not start with `WIP`" in await told("fix/a", message="WIP: a")
    assert await told("fix/a") == ""
