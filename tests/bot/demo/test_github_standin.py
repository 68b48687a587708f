"""The GitHub stand-in refuses what GitHub refuses, as seen by githubkit and real git."""

import asyncio
import base64
import json
import os
import shutil
import subprocess
import time

import aiohttp
import jwt
import pytest
from githubkit import GitHub
from githubkit.exception import RateLimitExceeded, RequestError, RequestFailed

from bot.demo.standins.github import Entry, GitFailed, GitHubStandin, new_private_key
from bot.demo.standins.github.git import git, identity


@pytest.fixture(scope="module")
def key():
    return new_private_key()


@pytest.fixture
async def github(key):
    async with GitHubStandin(private_key=key, enterprise=True) as github:
        yield github


@pytest.fixture
async def repo(github):
    return await github.add_repository("acme/app", {"a.txt": "one\n", "run": Entry("#!/bin/sh\n", "100755")})


def app_jwt(github, life=540, key=None):
    now = int(time.time())
    claims = {"iss": str(github.app.id), "iat": now - 60, "exp": now + life}
    return jwt.encode(claims, key or github.app.private_key, "RS256")


async def call(github, credential, route, **body):
    client = GitHub(credential, base_url=github.api_url, auto_retry=False, http_cache=False, ssl_verify=False)
    return await client.arequest(*route.split(), json=body or None)


async def refused(*arguments, **body):
    with pytest.raises(RequestFailed) as failure:
        await call(*arguments, **body)
    return failure.value.response.status_code


def token_for(github, **permissions):
    return github.app.mint(["acme/app"], permissions).value


async def git_with(token, directory, *arguments):
    header = "Authorization: Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
    environment = {"GIT_TERMINAL_PROMPT": "0", **identity("sample")}
    return await git(directory, "-c", f"http.extraHeader={header}", *arguments, **environment)


@pytest.fixture
async def push(github, repo, tmp_path):
    await git_with(token_for(github, contents="read"), tmp_path, "clone", f"{repo.url}.git", ".")

    async def push(token, path="a.txt", content=b"two\n", branch="work", options=()):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
        await git(tmp_path, "add", "--all")
        await git_with(token, tmp_path, *options, "commit", "--amend", "--allow-empty", "-m", "Change")
        await git_with(token, tmp_path, "push", "--force", "origin", f"HEAD:refs/heads/{branch}")

    await git_with("", tmp_path, "commit", "--allow-empty", "-m", "Change")
    return push


async def test_only_the_apps_own_fresh_jwt_is_accepted(github):
    assert (await call(github, app_jwt(github), "GET /app")).json()["slug"] == "sayso"
    for bad in (app_jwt(github, -1), app_jwt(github, 900), app_jwt(github, key=new_private_key()), "text"):
        assert await refused(github, bad, "GET /app") == 401


async def test_a_token_is_held_to_its_repository_permissions_and_life(github, repo):
    await github.add_repository("acme/other", {"a": "b"})
    installation = (await call(github, app_jwt(github), "GET /repos/acme/app/installation")).json()["id"]
    mint = (github, app_jwt(github), f"POST /app/installations/{installation}/access_tokens")
    assert await refused(*mint, repositories=["acme/app"]) == 422
    assert await refused(*mint, permissions={"workflows": "write"}) == 422
    assert len((await call(*mint)).json()["repositories"]) == 2
    token = (await call(*mint, repositories=["app"], permissions={"contents": "read"})).json()["token"]

    ref = await call(github, token, "GET /repos/acme/app/git/ref/heads/main")
    assert ref.json()["object"]["sha"] == await repo.head()
    assert await refused(github, token, "GET /repos/acme/other") == 404
    assert await refused(github, token, "GET /repos/acme/app/pulls") == 403
    assert await refused(github, token, "GET /repos/acme/app/nonsense") == 404
    await call(github, token, "DELETE /installation/token")
    assert await refused(github, token, "GET /repos/acme/app") == 401
    github.clock.advance(3601)
    assert await refused(github, github.tokens[0].value, "GET /repos/acme/app") == 401


async def test_git_checks_the_token_and_the_ledger_holds_each_push(github, repo, push):
    with pytest.raises(GitFailed, match="403"):
        await push(token_for(github, contents="read"))
    token = token_for(github, contents="write")
    await push(token, content=os.urandom(2_500_000))
    await push(token)
    github.tokens[-1].revoked = True
    with pytest.raises(GitFailed, match="could not read Username"):
        await push(token, content=b"three")
    assert [(write.ref, write.forced) for write in github.writes] == [
        ("refs/heads/work", False),
        ("refs/heads/work", True),
    ]
    assert await repo.read("a.txt", "work") == b"two\n"


async def test_rules_protection_and_workflows_refuse_a_push_in_githubs_words(github, repo, push):
    token = token_for(github, contents="write")
    repo.add_ruleset("locked/*", "creation")
    repo.protected.append("main")
    repo.blocked_secret = "hunter[0-9]"
    with pytest.raises(GitFailed, match=r"(?s)GH013.*\(push declined due to repository rule violations\)"):
        await push(token, branch="locked/a")
    with pytest.raises(GitFailed, match="GH006"):
        await push(token, branch="main")
    with pytest.raises(GitFailed, match="cannot contain secrets"):
        await push(token, content=b"hunter2\n")
    await push(token)
    with pytest.raises(GitFailed, match=r"\(refusing to allow a GitHub App to create or update workflow"):
        await push(token, ".github/workflows/ci.yml")
    assert len(github.writes) == 1
    github.app.permissions["workflows"] = "write"
    await push(token_for(github, contents="write", workflows="write"))
    assert await repo.read(".github/workflows/ci.yml", "work")


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not installed")
async def test_required_signatures_need_a_registered_key(github, repo, push, tmp_path):
    repo.add_ruleset("*", "required_signatures")
    key, token = tmp_path / ".git/key", token_for(github, contents="write")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signed = ("-c", "gpg.format=ssh", "-c", f"user.signingKey={key}", "-c", "commit.gpgSign=true")
    with pytest.raises(GitFailed, match="verified signatures"):
        await push(token, options=signed)
    github.signing_keys.append(key.with_suffix(".pub").read_text())
    with pytest.raises(GitFailed, match="verified signatures"):
        await push(token)
    await push(token, options=signed)
    assert len(github.writes) == 1


async def test_a_pull_request_follows_its_branches(github, repo):
    token = token_for(github, pull_requests="write", contents="read")
    create, pull = (
        (github, token, "POST /repos/acme/app/pulls"),
        {"title": "T", "head": "work", "base": "main"},
    )
    assert await refused(*create, **pull) == 422
    await repo.move_branch("work", await repo.head())
    assert await refused(*create, **pull) == 422
    await repo.commit({"a.txt": "two\n"}, branch="work")
    await call(*create, **pull)
    assert await refused(*create, **pull) == 422

    await repo.commit({"a.txt": "three\n"})
    assert (await call(github, token, "GET /repos/acme/app/pulls/1")).json()["mergeable"] is False
    await repo.commit({"a.txt": "one\n"})
    await repo.merge(1, delete_branch=True)
    assert await repo.read("a.txt") == b"two\n"
    assert (await call(github, token, "GET /repos/acme/app/pulls?head=acme:work")).json() == []
    assert (await call(github, token, "GET /repos/acme/app/pulls?head=acme:work&state=all")).json()[0][
        "merged_at"
    ]
    activity = (await call(github, token, "GET /repos/acme/app/activity?ref=work")).json()
    assert [move["activity_type"] for move in activity] == ["branch_deletion", "push", "branch_creation"]


async def test_feedback_is_paged_and_logs_come_from_another_host(github, repo):
    await repo.commit({"b": "b"}, branch="work")
    repo.open_pull("work", "main", await repo.branches(), title="T", body="", author="octo-dev")
    repo.review(1, comments=[("b", 1, f"Note {n}") for n in range(31)])
    check = await repo.add_check("work", log="1 failed")
    token = token_for(github, pull_requests="write", actions="read")

    first = await call(github, token, "GET /repos/acme/app/pulls/1/comments")
    second = await call(github, token, "GET " + first.raw_response.links["next"]["url"])
    assert (len(first.json()), len(second.json())) == (30, 1)
    replies = "POST /repos/acme/app/pulls/1/comments/{}/replies"
    reply = await call(github, token, replies.format(first.json()[0]["id"]), body="Done")
    assert await refused(github, token, replies.format(reply.json()["id"]), body="Again") == 422
    assert (await call(github, token, f"GET /repos/acme/app/actions/jobs/{check.id}/logs")).text == "1 failed"


async def test_faults_strike_before_or_after_the_effect(github, repo):
    await repo.commit({"b": "b"}, branch="work")
    repo.open_pull("work", "main", await repo.branches(), title="T", body="", author="octo-dev")
    comment = (github, token_for(github, pull_requests="write"), "POST /repos/acme/app/issues/1/comments")
    github.faults.fail("POST */comments")
    github.faults.rate_limit("POST */comments", 7)
    github.faults.drop("POST */comments")
    hold = github.faults.hold("POST */comments")

    assert await refused(*comment, body="failed") == 503
    with pytest.raises(RateLimitExceeded) as limited:
        await call(*comment, body="limited")
    assert limited.value.retry_after.seconds == 7
    with pytest.raises(RequestError):
        await call(*comment, body="dropped")
    held = asyncio.create_task(call(*comment, body="held"))
    await hold.reached()
    assert len(github.writes) == 1
    hold.release()
    await held
    assert [each.body for each in repo.pull(1).comments] == ["dropped", "held"]


async def test_the_device_and_manifest_flows(github):
    async with aiohttp.ClientSession(github.server_url, headers={"Accept": "application/json"}) as http:

        async def post(path, **form):
            return await (await http.post(path, data={"client_id": github.app.client_id, **form})).json()

        device = await post("/login/device/code")
        grant = {
            "device_code": device["device_code"],
            "grant_type": "urn:ietf:params:oauth:grant-type:device_code",
        }
        assert (await post("/login/oauth/access_token", **grant))["error"] == "authorization_pending"
        assert (await post("/login/oauth/access_token", **grant))["error"] == "slow_down"
        github.browser.enter_code(device["user_code"], "octo-dev")
        github.clock.advance(11)
        token = (await post("/login/oauth/access_token", **grant))["access_token"]
        assert (await call(github, token, "GET /user")).json()["login"] == "octo-dev"

        manifest = json.dumps({"url": "https://example.com", "redirect_url": "http://127.0.0.1/back"})
        sent = await http.post(
            "/settings/apps/new?state=s", data={"manifest": manifest}, allow_redirects=False
        )
        code = sent.headers["Location"].removeprefix("http://127.0.0.1/back?code=").removesuffix("&state=s")
        convert = f"/api/v3/app-manifests/{code}/conversions"
        assert (await (await http.post(convert)).json())["pem"] == github.app.private_key
        assert (await http.post(convert)).status == 404


async def test_a_folder_is_copied_and_left_as_it_was(github, tmp_path):
    (tmp_path / "résumé notes.md").write_text("text")
    repo = await github.add_repository("acme/copy", tmp_path)
    assert await repo.read("résumé notes.md") == b"text"
    assert [path.name for path in tmp_path.iterdir()] == ["résumé notes.md"]
