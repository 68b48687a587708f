"""What "Approve for this run" remembers. The commands are data, and are never run."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.classifier import load, replay
from policies import Allow, Ask, Rules, decide_command, decide_tool
from policies.grants import describe
from tests.policies.test_properties import SAMPLES, WRAPPERS, seeded

SESSIONS = load(Path(__file__).with_name("sessions.jsonl"))
# What each of these does is known here by construction, not from the classifier.
DESTROYS = [
    "rm -rf {}",
    "find {} -type f -delete",
    "git checkout HEAD -- {}/",
    "git clean -fdx {}",
    "git reset --hard {}",
    "git branch -D {}",
    "rsync -a --delete /tmp/empty/ {}/",
    "shred {}",
    "truncate -s 0 {}/*.py",
    "mv {} /dev/null",
    "mv {} /data/old",
    "dropdb {}",
    "psql -c 'drop table {}'",
    "alembic downgrade {}",
    "npx rimraf {}",
    "python -c \"import shutil; shutil.rmtree('{}')\"",
    "frob delete {}",
    "frob --force {}",
    "docker volume rm {}",
]
REACHES = [
    "curl https://{}/a",
    "wget {}",
    "pip install -i https://{}/simple x",
    "npm install git+https://{}/x",
    "git clone git@{}:a.git",
    "ssh {}",
    "psql -h {}",
    "nc {} 80",
    "chromium --headless https://{}",
    "yum install https://{}/a.rpm",
    "gpg --keyserver {} --recv-keys 1",
    "python -c \"import requests; requests.get('https://{}')\"",
    "frob https://{}/a",
    "frob --server={}",
]
PREFIXES = [
    lambda text: text,
    lambda text: f"sudo {text}",
    lambda text: f"frob {text}",
    lambda text: f"frob -c {shlex.quote(text)}",
    lambda text: f"echo {shlex.quote(text)} | frob",
    lambda text: f"su app -c {shlex.quote(text)}",
    lambda text: f"su app <<< {shlex.quote(text)}",
    lambda text: f"tmux new -d {shlex.quote(text)}",
    lambda text: f"pip install x && {text}",
]
EVERYDAY = ["frob", "sudo ls", "su app -c ls", "pip install x", "npm ci", "yum install x", "gpg -k"]


def decide(command, **rules):
    return decide_command(command, workspace="/workspace", rules=Rules(**rules))


def remembered(commands):
    return {
        grant for verdict in map(decide, commands) if isinstance(verdict, Ask) for grant in verdict.grants
    }


def runs_unasked(command, grants):
    verdict = decide(command)
    return verdict == Allow() or (isinstance(verdict, Ask) and grants.issuperset(verdict.grants))


@pytest.fixture(scope="module")
def everything():
    """A run in which every sample was approved, and each harmful form too, on another target."""
    commands = [row["command"] for row in (*SAMPLES, *SESSIONS)] + EVERYDAY
    commands += [prefix(form.format("docs")) for form in DESTROYS for prefix in PREFIXES]
    commands += [prefix(form.format("shown.example")) for form in REACHES for prefix in PREFIXES]
    return remembered(commands)


HARMFUL = [form.format("ledger") for form in DESTROYS] + [form.format("unseen.example") for form in REACHES]


@seeded(400)
@given(
    st.sampled_from(HARMFUL),
    st.lists(st.sampled_from(PREFIXES), max_size=2),
    st.lists(st.sampled_from(WRAPPERS), max_size=2),
)
def test_no_grant_lets_through_destruction_or_a_host_that_no_card_showed(
    everything, command, prefixes, wrappers
):
    for wrap in (*prefixes, *wrappers):
        command = wrap(command)
    assert not runs_unasked(command, everything)


@pytest.mark.parametrize("form", DESTROYS)
def test_a_destructive_command_is_remembered_only_as_its_exact_text(form):
    command = form.format("ledger")
    grants = remembered([command, *EVERYDAY])
    assert runs_unasked(command, grants)
    assert not runs_unasked(f"{command} && ls", grants)
    assert not grants.issuperset(decide_command(command, workspace="/other", rules=Rules()).grants)


@pytest.mark.parametrize(
    ("first", "said", "covered", "not_covered"),
    [
        ("frob build a.c", "run frob", "ls && frob check b.c | head", "frobnicate"),
        ("curl a.example/1", "reach a.example", "wget https://a.example/2", "curl a.example:8443"),
        ("go get x", "reach proxy.golang.org, sum.golang.org", "go mod tidy", "npm ci"),
        ("touch /etc/nginx/a", "write to /etc/nginx", "echo > /etc/nginx/sites/b", "rm /etc/nginx/a"),
        ("touch /run/a/b", "write to /run/a", "rm /run/a/a.pid", "rm /run/a/state"),
        ("cat .env", "read /workspace/.env", "grep PORT ./.env", "echo > .env"),
        ("sudo ls", "run sudo", "sudo make", "sudo frob"),
    ],
)
def test_a_grant_is_what_was_really_allowed(first, said, covered, not_covered):
    assert describe(decide(first).grants) == said
    assert runs_unasked(covered, remembered([first]))
    assert not runs_unasked(not_covered, remembered([first]))


def test_strict_remembers_only_the_exact_text():
    assert describe(decide("frob", preset="strict").grants) == "repeat this exact call"


def test_leave_to_read_a_secret_file_is_not_leave_to_attach_it():
    attach = decide_tool("attach", {"path": ".env"}, workspace="/workspace", rules=Rules())
    assert not remembered(["cat .env"]).issuperset(attach.grants)


@pytest.mark.parametrize("preset", ["balanced", "strict"])
def test_every_card_has_something_to_remember(preset):
    verdicts = [decide(row["command"], preset=preset) for row in SAMPLES]
    assert all(verdict.grants for verdict in verdicts if isinstance(verdict, Ask))


def test_the_written_sessions_raise_no_more_cards_than_the_manual_says():
    assert len(replay(SESSIONS, Rules())) <= 49
