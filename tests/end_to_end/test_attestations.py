"""Each push carries a signed statement, which a repository's CI verifies with a public key alone."""

import base64
import json
import re

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from tests.world import COLLEAGUE, FIX, LOGINS, PUBLISH, REPO, REQUESTER, call

ATTESTED = {"repos": {REPO: {"attest": True, "approvers": [COLLEAGUE]}}}
CREATE = "POST /repos/{owner}/{repo}/check-runs"


def attested(world):
    return [check for check in world.repo.checks if check.name == "Sayso"]


def opened_by_the_specification(check, pem):
    """DSSE's verification steps, with none of Sayso's code and not its DSSE library."""
    envelope = json.loads(re.search(r"```json\n(.*)\n```", check.text, re.S)[1])
    kind, body = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    signed = b" ".join([b"DSSEv1", b"%d" % len(kind), kind, b"%d" % len(body), body])
    load_pem_public_key(pem.encode()).verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)
    assert kind == b"application/vnd.in-toto+json"
    return json.loads(body)


async def verify(world, pem, *options):
    (file := world.folder / "key.pem").write_text(pem)
    token = world.github.app.mint([REPO], dict.fromkeys(("contents", "pull_requests", "checks"), "read"))
    world.github.delays.token_calls = 0  # a workflow's token is no longer new once Sayso is installed
    arguments = ("--repo", REPO, "--pull", "1", "--key", str(file), *options)
    done = await world.sayso("attest", "verify", *arguments, env={"GITHUB_TOKEN": token.value})
    token.revoked = True
    return done


async def publish(thread, name, button="approve"):
    await thread.mention(f"add {name}", call("write", path=name, content="x\n"), PUBLISH, "Done.")
    await thread.click(await thread.card(), button, COLLEAGUE)
    await thread.reply()


@pytest.mark.thorough
@pytest.mark.world(config=ATTESTED)
async def test_every_pushed_commit_has_proof_also_across_a_key_rotation(world):
    world.github.app.permissions["checks"] = "write"
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve(COLLEAGUE)
    await thread.reply()
    first_key, [check] = (await world.sayso("audit", "key")).stdout, attested(world)
    statement, pull = opened_by_the_specification(check, first_key), world.repo.pull(1)
    assert statement["subject"] == [{"name": REPO, "digest": {"gitCommit": pull.head_sha}}]
    assert statement["predicate"]["chain"]["hash"] in [entry["hash"] for entry in await world.receipts()]
    asked, approved, _ = check.summary.splitlines()
    assert (LOGINS[REQUESTER] in asked, LOGINS[COLLEAGUE] in approved) == (True, True)

    world.repo.review(1, author=LOGINS[REQUESTER], state="APPROVED")
    refused = await verify(world, first_key, "--second-review")
    assert (refused.returncode, pull.head_sha in refused.stderr) == (1, True)

    await publish(thread, "kept.txt", "approve_commit")
    assert (await world.sayso("audit", "rotate-key")).returncode == 0
    await publish(thread, "later.txt")
    world.repo.review(1, author=LOGINS[COLLEAGUE], state="APPROVED")
    for key in (first_key, (await world.sayso("audit", "key")).stdout):
        done = await verify(world, key, "--second-review")
        assert (done.returncode, done.stdout.count("has proof")) == (0, 3), done.stderr
    assert len(attested(world)) == 2
    reconciled = await world.sayso("audit", "reconcile")
    assert (reconciled.returncode, "Writes matched: 5" in reconciled.stdout) == (0, True), reconciled.stdout


@pytest.mark.thorough
@pytest.mark.world(config=ATTESTED)
async def test_a_push_stands_when_its_attestation_fails_and_that_is_made_once_later(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve(COLLEAGUE)
    await thread.reply()
    assert "checks" in (await thread.shows("could not put its signed statement")).content
    assert (len(world.repo.pulls), attested(world)) == (1, [])

    await world.stop()
    world.github.app.permissions["checks"] = "write"
    world.faults.fail(CREATE, after=True)
    await world.start()
    await thread.shows("has its signed statement")
    outcomes = [entry["status"] for entry in await world.receipts(type="outcome", kind="attestation")]
    assert (outcomes[0], outcomes[-1], outcomes.count("succeeded")) == ("failed", "succeeded", 1)
    assert len(attested(world)) == 1
