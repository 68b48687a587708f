"""`sayso attest verify` against the GitHub stand-in."""

import asyncio
import base64
import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from bot.cli.attest import app
from bot.demo.standins.github import GitHubStandin
from bot.errors import ConfigError
from bot.receipts.attestations.signing import report
from bot.receipts.attestations.statement import Predicate, Statement
from bot.receipts.files import public_pem
from bot.receipts.keys import signer_of
from bot.receipts.ledger import Appended, signed_row

KEY, OTHER_KEY = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
MESSAGE = "Fix\n\nRequested-by: Ada (@ada)\nSlack-Thread: https://slack.example/1\n"


def person(login):
    return {"slack": f"U{login}", "name": login, "github": login}


def signed(sha, key=KEY, **changes):
    facts = {
        "repository": "acme/app",
        "branch": "work",
        "before": None,
        "requester": person("ada"),
        "authors": [person("ada"), person("dan")],
        "authority": "approval",
        "approvers": [person("ben")],
        "checks": [],
        "receipt": "rcpt_1",
        "chain": {"seq": 1, "hash": "0" * 64},
        "key": signer_of(key),
    }
    return report(Statement.about([sha], Predicate.model_validate(facts | changes)), key)


def handover(signer, named=KEY, to=OTHER_KEY):
    fields = {"type": "key", "status": "retired", "next_key": signer_of(to)}
    line = signed_row(signer, Appended(0, "0" * 64), fields, datetime.now(UTC))["line"]
    return line.replace(f'"key":"{signer_of(signer)}"', f'"key":"{signer_of(named)}"')


def altered(text):
    payload = json.loads(re.search(r"\{.*\}", text)[0])["payload"]
    return text.replace(payload, base64.b64encode(base64.b64decode(payload).replace(b"ben", b"eve")).decode())


@pytest.fixture
async def pull(tmp_path):
    """A pull request with one commit by a person."""
    async with GitHubStandin(private_key="unused") as github:
        repo = await github.add_repository("acme/app", {"a": "1"})
        for login, role in {
            "ada": "write",
            "ben": "write",
            "cy": "read",
            "dan": "write",
            "eve": "write",
        }.items():
            repo.set_access(login, role)
        await repo.commit({"b": "1"}, branch="work", author="eve")
        repo.open_pull("work", "main", await repo.branches(), title="Work", body="", author="eve")
        token = github.app.mint([repo.name], dict.fromkeys(("contents", "pull_requests", "checks"), "read"))

        async def push(*, author="ada", message=MESSAGE):
            return await repo.commit(
                {"c": str(len(repo.activity))}, branch="work", author=author, message=message
            )

        async def attach(sha, text):
            check = await repo.add_check(sha, "Sayso", "success", log=None)
            check.app, check.text = "sayso", text

        async def verify(*options, keys=(KEY,), **environment):
            (file := tmp_path / "key.pem").write_text("".join(public_pem(signer_of(key)) for key in keys))
            arguments = ["verify", "--repo", "ACME/app", "--pull", "1", "--key", str(file), *options]
            env = {"GITHUB_TOKEN": token.value, "GITHUB_API_URL": github.api_url} | environment
            return await asyncio.to_thread(
                CliRunner().invoke, app, arguments, env=env, catch_exceptions=False
            )

        yield SimpleNamespace(repo=repo, push=push, attach=attach, verify=verify)


async def test_a_pull_request_with_none_of_the_apps_commits_passes(pull):
    await pull.push(author="dependabot[bot]", message="Bump")
    assert (await pull.verify("--second-review")).exit_code == 0
    assert (await pull.verify("--app", "dependabot")).exit_code == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda sha: None, "no check run"),
        (lambda sha: altered(signed(sha).text), "was altered"),
        (lambda sha: signed(sha).text.replace("in-toto", "in-tutu"), "was altered"),
        (lambda sha: "{" + '"a":[' * 5000 + "}", "was altered"),
        (lambda sha: signed("1" * 40).text, "another commit"),
        (lambda sha: signed(sha, repository="acme/other").text, "another repository"),
        (lambda sha: signed(sha, OTHER_KEY).text, "not in the key file"),
        (
            lambda sha: report(Statement.about([sha], _facts(signed(sha))), OTHER_KEY).text,
            "signature is not valid",
        ),
        (lambda sha: signed(sha, OTHER_KEY, handovers=[handover(OTHER_KEY)]).text, "not in the key file"),
    ],
    ids=[
        "missing",
        "altered",
        "type",
        "junk",
        "commit",
        "repository",
        "key",
        "claimed key",
        "forged handover",
    ],
)
async def test_a_commit_without_valid_proof_is_named_although_a_later_one_has_it(pull, text, cause):
    bad, good = await pull.push(), await pull.push()
    await pull.attach(bad, text(bad))
    await pull.attach(good, signed(good).text)
    result = await pull.verify()
    assert (result.exit_code, good in result.stderr) == (1, False)
    assert re.search(f"{bad} lacks proof: .*{cause}", result.stderr)
    await pull.attach(bad, signed(bad).text)
    assert (await pull.verify()).exit_code == 0


def _facts(made):
    payload = json.loads(re.search(r"\{.*\}", made.text)[0])["payload"]
    return Statement.model_validate_json(base64.b64decode(payload)).predicate


async def test_a_commit_that_the_app_wrote_or_pushed_needs_proof_whatever_it_says(pull):
    written, pushed = await pull.push(author="sayso[bot]", message="x"), await pull.push(message="y")
    for place, actor in ((-2, "eve"), (-1, "sayso[bot]")):
        pull.repo.activity[place] = replace(pull.repo.activity[place], actor=actor)
    assert re.findall(r"(\w+) lacks proof", (await pull.verify()).stderr) == [written, pushed]


async def test_a_retired_key_counts_only_if_it_is_listed(pull):
    old = await pull.push()
    await pull.attach(old, signed(old).text)
    new = await pull.push()
    await pull.attach(new, signed(new, OTHER_KEY, handovers=[handover(KEY)]).text)
    assert re.findall(r"(\w+) lacks proof", (await pull.verify(keys=[OTHER_KEY])).stderr) == [old]
    assert (await pull.verify(keys=[OTHER_KEY, KEY])).exit_code == 0
    followed = await pull.verify(keys=[KEY])
    assert (followed.exit_code, "was rotated" in followed.stdout) == (0, True)


async def test_only_a_current_approval_by_a_writer_who_is_no_author_is_a_second_review(pull):
    pull.repo.review(1, author="ben", state="APPROVED")
    await pull.attach(head := await pull.push(), signed(head).text)
    for login in ("Ada", "dan", "eve", "cy", "other[bot]"):
        pull.repo.review(1, author=login, state="APPROVED")
    result = await pull.verify("--second-review")
    assert (result.exit_code, result.stderr.count("one of its authors")) == (1, 3)
    assert "ben approved an earlier commit" in result.stderr
    assert "cy has no write access" in result.stderr
    for state, code in (("APPROVED", 0), ("COMMENTED", 0), ("CHANGES_REQUESTED", 1)):
        pull.repo.review(1, author="ben", state=state)
        assert (await pull.verify("--second-review")).exit_code == code


async def test_no_review_counts_while_an_authors_login_is_unknown(pull):
    unlinked = [person("ada"), person("dan") | {"github": None}]
    await pull.attach(head := await pull.push(), signed(head, authors=unlinked).text)
    pull.repo.review(1, author="dan", state="APPROVED")
    result = await pull.verify("--second-review")
    assert (result.exit_code, "GitHub login of dan" in result.stderr) == (1, True)
    await pull.attach(head := await pull.push(), signed(head).text)
    pull.repo.review(1, author="ben", state="APPROVED")
    assert (await pull.verify("--second-review")).exit_code == 0


async def test_bad_usage_names_its_fix(pull):
    for options, environment, fix in (
        ((), {"GITHUB_TOKEN": ""}, "GITHUB_TOKEN is not set"),
        ((), {"GITHUB_TOKEN": "wrong"}, "refused the token"),
        (("--pull", "9"), {}, "no pull request ACME/app#9"),
        (("--pull", "x"), {}, "--pull must be"),
    ):
        with pytest.raises(ConfigError, match=fix):
            await pull.verify(*options, **environment)


def test_the_summary_has_three_lines_in_which_peoples_text_stays_text():
    checks = [{"command": "true", "exit_code": 0}, {"command": "x` [a](//b)\n- **c**", "exit_code": 2}]
    made = signed("1" * 40, checks=checks, approvers=[{"slack": "U2", "name": "<b>", "github": None}])
    html = MarkdownIt().render(made.summary)
    assert (html.count("<li>"), "<a " in html, "<b>" in html) == (3, False, False)
    assert (made.conclusion, "failed with exit code 2" in html) == ("neutral", True)
