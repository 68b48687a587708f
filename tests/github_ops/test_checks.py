import pytest

from github_ops import Reads
from github_ops.job_logs import LOG_TAIL, excerpt
from github_ops.polling import Polls
from tests.github_ops.fixtures import REPO

STAMP = "2026-01-01T00:00:00.0000000Z "
SERVICE = [f"LOG:  checkpoint {number} complete: wrote {'9' * 80} buffers" for number in range(120)]


def log(*lines):
    return "".join(f"{STAMP}{line}\r\n" for line in lines)


async def test_commit_statuses_count_beside_check_runs(repo, app):
    await repo.add_check("main", "lint", "success")
    await repo.add_status("main", "ci/jenkins", "pending")
    await repo.add_status("main", "ci/jenkins", "failure", description="2 failed", url="https://ci.example/7")
    await repo.add_status("main", "deploy", "error")
    await repo.add_status("main", "coverage", "failure")
    await repo.add_status("main", "coverage", "success")
    await repo.add_status("main", "preview", "pending")
    checks = await Reads(app).ci_logs(REPO, await repo.head())
    assert [(each.name, each.summary, each.url) for each in checks.failed] == [
        ("ci/jenkins", "2 failed", "https://ci.example/7"),
        ("deploy", "", ""),
    ]
    assert (checks.passed, checks.running, checks.unread) == (("lint", "coverage"), ("preview",), None)


async def test_an_attestation_and_its_verdict_are_no_ci_results(repo, app):
    await repo.add_check("main", "Sayso", "neutral")
    await repo.add_check("main", "Sayso proof job", "success")
    await repo.add_status("main", "Sayso proof", "failure")
    await repo.add_check("main", "Sayso lint", "success")
    checks = await Reads(app).ci_logs(REPO, await repo.head())
    polled, _ = await Polls(app).checks(REPO, await repo.head())
    assert (checks.passed, checks.failed) == (("Sayso lint",), ())
    assert [each.name for each in polled] == ["Sayso lint"]


async def test_an_app_that_may_not_read_statuses_says_so(github, repo, app):
    del github.app.permissions["statuses"]
    await repo.add_check("main", "lint", "success")
    checks = await Reads(app).ci_logs(REPO, await repo.head())
    assert checks.passed == ("lint",) and "`statuses: read`" in checks.unread


async def test_a_failure_is_shown_though_a_services_log_follows_it(repo, app):
    failure = ["AssertionError: 2 != 3", "##[error]Process completed with exit code 1."]
    check = await repo.add_check("main", log=log(*["installing"] * 5000, *failure, *SERVICE))
    check.annotations.append(("calc.py", 2, "add subtracts"))
    (failed,) = (await Reads(app).ci_logs(REPO, await repo.head())).failed
    assert failed.log.endswith("installing\n" + "\n".join(failure) + "\n")
    assert failed.annotations == ("calc.py:2: failure: add subtracts",)


@pytest.mark.parametrize("between", [0, 40, 3000])
@pytest.mark.parametrize("errors", [1, 2, 8, 300])
def test_the_first_and_last_errors_keep_the_lines_before_them(errors, between):
    lines = [line for n in range(errors) for line in (*["."] * between, f"cause {n};", f"##[error]at {n};")]
    text = excerpt(log(*lines, *SERVICE).encode())
    assert len(text) <= LOG_TAIL and "checkpoint" not in text
    for number in range(errors) if errors <= 8 else (0, errors - 1):
        assert f"cause {number};\n##[error]at {number};" in text


def test_a_log_with_no_error_line_ends_before_the_clean_up():
    assert excerpt(log("Killed", "Post job cleanup.", *SERVICE).encode()) == "Killed\n"
    assert excerpt(b"") == ""
    assert excerpt(b"x" * 100_000 + b"##[error]one long line").endswith("xx##[error]one long line")
