import asyncio
import traceback

import pytest

from bot.demo.standins.github import GitHubStandin
from github_ops import (
    BadCredentials,
    GitHubApp,
    InvalidName,
    MissingPermission,
    NotInstalled,
    Operation,
    Reads,
    Unavailable,
)
from tests.github_ops.fixtures import FILES, REPO, app_for, private_key


async def test_each_token_has_the_scope_that_its_receipt_states(github, repo, app):
    github.app.permissions |= {"workflows": "write", "checks": "write"}
    await github.add_repository("acme/other")
    for operation in Operation:
        async with app.token(REPO, operation):
            minted, scope = github.tokens[-1], app.scope(REPO, operation)
            assert not minted.revoked
        assert minted.revoked
        assert (minted.repositories, scope["repositories"]) == ([REPO], ["app"])
        assert minted.permissions == {"metadata": "read", **scope["permissions"]}
        assert minted.can_write != operation.startswith("read_")
    assert sum(call.route.endswith("{repo}/installation") for call in github.faults.calls) == 1


async def test_a_token_is_revoked_after_an_error_and_appears_in_no_text(github, repo, app):
    github.faults.fail("GET /repos/{owner}/{repo}", 401)
    with pytest.raises(BadCredentials) as caught:
        async with app.token(REPO, Operation.PUSH) as token:
            await token.api.get(f"/repos/{REPO}", token.secret)
    assert github.tokens[0].revoked
    assert github.tokens[0].value not in repr(token) + "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize("route", ["POST */access_tokens", "GET /repos/{owner}/{repo}"])
async def test_a_token_is_revoked_after_a_cancellation(github, repo, app, route):
    hold = github.faults.hold(route, after=True)
    task = asyncio.create_task(Reads(app).repository(REPO))
    await hold.reached()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    hold.release()
    await app.aclose()
    assert [token.revoked for token in github.tokens] == [True]


async def test_a_failed_revocation_does_not_undo_a_success(github, repo, app, caplog):
    github.faults.rate_limit("DELETE *", 600)
    async with app.token(REPO, Operation.PUSH) as token:
        assert (await token.get())["full_name"] == REPO
    assert "could not be revoked" in caplog.text


async def test_a_missing_permission_is_named_and_nothing_wider_is_tried(github, repo, app):
    with pytest.raises(MissingPermission, match=r"`workflows: write`.*\.github/workflows"):
        async with app.token(REPO, Operation.PUSH_WORKFLOWS):
            pass
    assert github.tokens == []
    installation = await app.installation(REPO)
    assert installation.allows(Operation.PUSH) and not installation.allows(Operation.PUSH_WORKFLOWS)


async def test_an_uninstall_and_a_new_installation_are_noticed(github, repo, app):
    reads = Reads(app)
    await reads.repository(REPO)
    github.users["acme"]["id"] += 1000
    assert (await reads.repository(REPO)).name == REPO
    repo.installed = False
    with pytest.raises(NotInstalled, match="An owner of acme"):
        await reads.repository(REPO)


@pytest.mark.parametrize("name", ["app", "acme/..", "acme/a b", "acme/app/pulls", "-x/y", "acme/app\n", ""])
async def test_an_impossible_repository_name_is_never_sent(github, app, name):
    with pytest.raises(InvalidName, match="owner/name"):
        await Reads(app).repository(name)
    assert github.faults.calls == []


async def test_keys_are_read_as_people_paste_them_and_bad_settings_are_named(github):
    pasted = "\ufeff " + private_key().replace("\n", "\\n")
    app = GitHubApp(f" {github.app.id} ", pasted, f"{github.api_url}/", github.server_url)
    wrong = GitHubApp(1, private_key().replace("\n", "\r\n"), github.api_url, github.server_url)
    assert (await app.identity()).login == "sayso[bot]"
    with pytest.raises(BadCredentials, match="GITHUB_APP_ID"):
        await wrong.identity()
    with pytest.raises(BadCredentials, match="GITHUB_APP_PRIVATE_KEY"):
        GitHubApp(1, "not a key")
    await app.aclose()
    await wrong.aclose()


async def test_enterprise_server_works_and_an_unreachable_one_is_explained():
    async with GitHubStandin(private_key=private_key(), enterprise=True) as github:
        repo, app = await github.add_repository(REPO, FILES), app_for(github)
        assert await Reads(app).branch_head(REPO, "main") == await repo.head()
        assert [installation.account for installation in await app.installations()] == ["acme"]
    with pytest.raises(Unavailable, match="could not be reached"):
        await app.installations()
    await app.aclose()
