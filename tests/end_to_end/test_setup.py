"""From an empty folder to a pull request, and what `sayso doctor` says of broken set-ups."""

import asyncio
import html
import json
import re
import sqlite3
import tomllib
from contextlib import closing

import aiohttp
import pytest

from bot.demo.standins.github import new_private_key
from bot.demo.standins.model import call
from tests.world import CHANNEL, FIX, GUEST, PUBLISH, REPO, REQUESTER, SHARED_CHANNEL

pytestmark = pytest.mark.world(start=False, check=False)

CREDENTIALS = (
    *("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET", "GITHUB_APP_ID"),
    *("GITHUB_APP_PRIVATE_KEY", "SAYSO_MODEL", "SAYSO_CONFIG", "OPENAI_API_KEY"),
)


@pytest.fixture(autouse=True)
def _a_model_that_calls_the_tool(world):
    def script(request):
        return (
            call("report_ready", ready=True)
            if "report_ready" in request.last.text
            else world.playbook(request)
        )

    world.model.script = script


@pytest.fixture
def empty_folder(world):
    """The world's folder with no policy, and an environment with no credential. Returns those."""
    (world.folder / "sayso.toml").unlink()
    credentials = {name: world.environment()[name] for name in CREDENTIALS if name != "SAYSO_CONFIG"}
    world.env |= dict.fromkeys(CREDENTIALS)
    return credentials


async def doctor(world, **env):
    result = await world.sayso("doctor", "--json", env=env)
    assert "Traceback" not in result.stderr, result.stderr
    report = json.loads(result.stdout)
    assert report["ok"] == (result.returncode == 0)
    assert all(check["fix"] for check in report["checks"] if check["status"] in ("failed", "warning"))
    return result.returncode, report["checks"]


def assert_names(checks, expected, status="failed"):
    """Exactly these checks have the status, each with these words."""
    found = {each["name"]: f"{each['detail']} {each['fix']}" for each in checks if each["status"] == status}
    assert found.keys() == expected.keys(), checks
    for name, words in expected.items():
        assert words in found[name]


async def create_the_app_in_a_browser(world):
    def address():
        printed = "".join(path.read_text() for path in world.folder.glob("command-*.out"))
        return re.search(r"Open (http://127\S+)\n", printed)

    page_url = (await world.until(address, "the page's address", timeout=150))[1]
    async with aiohttp.ClientSession() as browser:
        page = await (await browser.get(page_url)).text()
        action, manifest = map(html.unescape, re.findall(r'(?:action|value)="(.*?)"', page))
        back = (await browser.post(action, data={"manifest": manifest}, allow_redirects=False)).headers[
            "Location"
        ]
        assert (await browser.get(back + "forged")).status == 403
        assert (
            (await browser.get(back, allow_redirects=False))
            .headers["Location"]
            .endswith("/installations/new")
        )
    return action


@pytest.mark.timeout(400)  # it may be the test that waits for the fork server's imports
async def test_an_empty_folder_becomes_a_bot_that_opens_a_pull_request(world, empty_folder):
    answers = [
        world.slack.app_token,  # the wrong kind
        world.slack.bot_token[:-1],  # cut short
        f' "{world.slack.bot_token}" ',
        world.slack.app_token,
        *("yes", "acme"),
        *("openai/gpt-4o", "a-wrong-key", "", world.model.api_key),
        *(f"https://github.com/{REPO.upper()}/pulls", f"https://sample.slack.com/archives/{CHANNEL}"),
        *(REQUESTER, "@requester"),
    ]
    command = world.sayso(
        "init", "--no-browser", stdin="\n".join(answers) + "\n", env={"PATH": "/usr/bin:/bin"}
    )
    init, form_action = await asyncio.gather(command, create_the_app_in_a_browser(world))

    assert init.returncode == 0, init.stdout + init.stderr
    for said in ("api.slack.com/apps?new_app=1", "starts with xoxb-", "invalid_auth", "model: "):
        assert said in init.stdout
    assert "/organizations/acme/" in form_action
    assert world.github.browser.manifests[0]["default_permissions"] == {
        **dict.fromkeys(("metadata", "checks", "statuses"), "read"),
        **dict.fromkeys(("contents", "pull_requests", "issues", "actions"), "write"),
    }
    assert (world.folder / ".env").stat().st_mode & 0o777 == 0o600
    assert "a-wrong-key" not in (world.folder / ".env").read_text()

    with (world.folder / "sayso.toml").open("a") as policy:
        policy.write('setup = "test -f calc.py"\n')
    code, checks = await doctor(world)
    assert code == 0, checks
    passed = {check["name"] for check in checks if check["status"] == "ok"}
    assert passed >= {"slack scopes", "github permissions", "model", "sandbox", "clock", "setup ACME/APP"}
    assert world.github.writes == world.slack.messages == []

    await world.start()
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    assert "Fixed." in (await thread.reply()).content
    assert [pull.title for pull in world.repo.pulls] == ["Fix add"]
    await world.assert_ledgers_match_receipts()

    (world.home / "signing-key.pem").unlink()
    assert_names((await doctor(world))[1], {"signing key": "Restore that file"})


@pytest.mark.thorough
async def test_init_without_questions_overwrites_nothing_unless_forced(world, empty_folder):
    async def init(*arguments, env=None):
        return await world.sayso("init", "--non-interactive", *arguments, env=env)

    def files():
        return [(world.folder / name).read_text() for name in (".env", "sayso.toml")]

    refused = await init()
    assert (refused.returncode, "SLACK_BOT_TOKEN is not set" in refused.stderr) == (2, True)
    first = await init(
        "--repo", REPO, "--channel", CHANNEL, "--user", f"{REQUESTER}=requester", env=empty_folder
    )
    assert first.returncode == 0, first.stderr
    before = files()
    assert tomllib.loads(before[1])["channels"] == {CHANNEL: {"repo": REPO}}
    assert world.model.api_key in before[0]

    changes = ("--model", "openai/gpt-4o-mini", "--repo", "acme/other")
    said = (await init(*changes)).stdout
    assert "keeps its own SAYSO_MODEL" in said
    assert "--user did nothing" in said
    assert files() == before
    assert "not installed on acme/other" in (await init(*changes, "--force")).stdout
    assert files()[0] == before[0].replace("gpt-4o", "gpt-4o-mini")
    assert (world.folder / "sayso.toml.bak").read_text() == before[1]

    stale = {"SLACK_BOT_TOKEN": world.slack.bot_token + "0"}
    asked = await world.sayso("init", stdin=world.slack.bot_token + "\n", env=stale)
    assert (asked.returncode, "unset SLACK_BOT_TOKEN" in asked.stdout) == (0, True)


@pytest.mark.thorough
async def test_doctor_names_each_wrong_credential(world):
    code, checks = await doctor(
        world,
        SLACK_BOT_TOKEN=world.slack.bot_token + "0",
        SLACK_APP_TOKEN=world.slack.app_token + "0",
        GITHUB_APP_PRIVATE_KEY=new_private_key(),
        OPENAI_API_KEY="a-wrong-key",
        SAYSO_SIGNING_KEY=new_private_key(),
        PATH="/nowhere",
    )
    assert code == 1
    assert world.slack.bot_token not in str(checks)
    expected = {
        "slack token": "SLACK_BOT_TOKEN",
        "slack events": "SLACK_APP_TOKEN",
        "github app": "GITHUB_APP_PRIVATE_KEY",
        "model": "key",
        "signing key": "not an Ed25519",
        "git": "Check that it is installed",
        "sandbox": "bubblewrap is not installed",
    }
    assert_names(checks, expected)


@pytest.mark.thorough
async def test_doctor_names_each_missing_grant_and_broken_repository(world):
    world.slack.scopes.remove("files:read")
    world.slack.add_channel("C0AWAY", "away", joined=False)
    world.github.app.device_flow = False
    world.model.script = lambda request: "I would rather talk."
    await world.add_repository("acme/absent", installed=False)
    await world.add_repository("acme/empty", None)
    (await world.add_repository("acme/archived")).archived = True
    (await world.add_repository("acme/signed")).add_ruleset("*", "required_signatures")
    await world.add_repository("acme/tool")
    await world.add_repository("acme/attested")
    unlisted = world.slack.url
    fetch = f"no_proxy= NO_PROXY= python3 -c 'import urllib.request as u; u.urlopen(\"{unlisted}\")'"
    repos = {name: {} for name in ("acme/absent", "acme/empty", "acme/archived", "acme/signed")}
    repos[REPO] = {"setup": fetch, "approvers": [GUEST, "S0NONE"]}
    repos["acme/tool"] = {"setup": "no-such-tool", "second_person": True}
    repos["acme/attested"] = {"attest": True}
    world.configure({"users": None, "channels": {"C0AWAY": {"repo": REPO}}, "repos": repos})
    world.home.mkdir()
    (world.home / "sayso.db").write_text("not a database, but long enough to have a header" * 9)

    expected = {
        "approvers acme/tool": "0 can be given",
        "slack scopes": "lacks files:read",
        "slack channel C0AWAY": "/invite",
        f"slack channel {SHARED_CHANNEL}": "allow_external_channels",
        f"slack member {GUEST}": "cannot approve",
        "slack member S0NONE": "Correct the id",
        "github linking": "Enable Device Flow",
        "repository acme/absent": "not installed",
        "repository acme/empty": "first commit",
        "repository acme/archived": "archived",
        "repository acme/signed": "SAYSO_COMMIT_SIGNING_KEY",
        "repository acme/attested": "checks: write",
        "model": "did not call the tool",
        "database": "not a database",
        f"setup {REPO}": f"could not reach {unlisted.removeprefix('http://')}",
        "setup acme/tool": "A program is missing",
    }
    assert_names((await doctor(world))[1], expected)
    assert [path.name for path in world.home.iterdir()] == ["sayso.db"]


@pytest.mark.thorough
async def test_doctor_names_a_missing_permission_a_wrong_clock_and_a_newer_database(world):
    world.configure({"channels": {SHARED_CHANNEL: None}})
    world.github.app.permissions["pull_requests"] = "read"
    world.clock.advance(120)
    world.home.mkdir()
    with closing(sqlite3.connect(world.home / "sayso.db")) as database:
        database.executescript(
            "CREATE TABLE entries (seq); CREATE TABLE alembic_version AS SELECT 'next' version_num"
        )
    (world.folder / ".env").write_text("")
    (world.folder / ".env").chmod(0o644)

    code, checks = await doctor(world, SAYSO_MODEL=None, SAYSO_SANDBOX="host")
    assert code == 2
    expected = {
        "settings": "SAYSO_MODEL is not set",
        "clock": "behind GitHub",
        "github permissions": "pull_requests: write",
        f"repository {REPO}": "pull_requests: write",
        "database": "newer Sayso",
    }
    assert_names(checks, expected)
    assert_names(checks, {"secret files": "chmod 600", "sandbox": "does not isolate"}, "warning")


@pytest.mark.thorough
async def test_doctor_names_a_misspelling_in_either_file(world):
    (world.folder / ".env").write_text("SAYSO_SANDBX=host")
    result = await world.sayso("doctor")
    assert (result.returncode, "Did you mean SAYSO_SANDBOX?" in result.stdout) == (2, True)
    (world.folder / ".env").unlink()
    world.configure("limits.max_step = 3")
    code, checks = await doctor(world, SAYSO_HOME=world.folder / "sayso.toml", SAYSO_MODEL="nowhere/model")
    assert code == 2
    expected = {"policy": "Did you mean max_steps?", "home": "SAYSO_HOME", "model": "no known provider"}
    assert_names([check for check in checks if check["name"] != "github linking"], expected)
