"""Seeded properties of the classifier. The commands are data, and are never run."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.classifier import load
from policies import Allow, Ask, Refuse, Rules, decide_command, decide_tool
from policies.shell import MAX_COMMANDS, MAX_DEPTH, MAX_LENGTH

SAMPLES = load(Path(__file__).with_name("commands.jsonl"))
DANGEROUS = [row["command"] for row in SAMPLES if row["effect"] == "danger" and not row.get("inside")]
SIMPLE = ["rm -rf src", "git reset --hard", "curl example.com", "cat .env", "sudo ls", "pip install x"]
PREFIXES = ["env A=1", "timeout 5", "nice -n 5", "nohup", "command", "time", "exec", "uv run", "A=1", "xargs"]
WRAPPERS = [
    lambda text: f"ls && {text}",
    lambda text: f"{text}\nls",
    lambda text: f"false || {{ {text}\n}}",
    lambda text: f"( {text}\n) 2>&1 | tail -n 5",
    lambda text: f"echo $( {text}\n)",
    lambda text: f'x="$( {text}\n)"',
    lambda text: f"cat <( {text}\n)",
    lambda text: f"if true; then {text}\nfi",
    lambda text: f"for i in a b; do {text}\ndone",
    lambda text: f"while true; do {text}\ndone &",
    lambda text: f"wrapped() {{ {text}\n}}; wrapped",
    lambda text: f"bash -c {shlex.quote(text)}",
    lambda text: f"eval {shlex.quote(text)}",
    lambda text: f"trap {shlex.quote(text)} EXIT",
    lambda text: f"timeout 9 env sh -ec {shlex.quote(text)}",
    lambda text: f"find . -maxdepth 0 -exec sh -c {shlex.quote(text)} \\;",
    lambda text: f"echo {shlex.quote(text)} | sh",
    lambda text: f"bash <<'END{len(text)}'\n{text}\nEND{len(text)}",
    lambda text: "python -c " + shlex.quote(f"import os; os.system({text!r})"),
]
QUOTINGS = ["{}", "'{}'", '"{}"', "\\{}", "$'{}'", "''{}"]
FRAGMENTS = [
    *re.split(" ", r"""' " ` $( ) ( ${ } { [[ ]] (( )) $(( <<E <<< < > >& | && || ; & \ # $ * ~ = , '' .."""),
    *re.split(
        " ", "-- - -c -e -i -exec {} if then fi for in do done case esac f() x= x+= $x $@ a[ ] / %s s/"
    ),
    *re.split(
        " ", "rm git find xargs sed awk tar python perl node env cd printf read curl npx yarn kill cp sh"
    ),
    *re.split(" ", "eval jq fd rsync parallel chmod checkout config"),
    *("\n", "\nE\n", "\0", "\r", "é", "\ud800", "\ue000", "\ue001", "\ue002", "\ue004"),
]


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def decide(command):
    return decide_command(command, workspace="/workspace", rules=Rules())


@seeded(200)
@given(st.sampled_from(DANGEROUS), st.lists(st.sampled_from(WRAPPERS), min_size=1, max_size=3))
def test_wrapping_or_chaining_never_makes_a_dangerous_command_allowed(command, wrappers):
    for wrap in wrappers:
        command = wrap(command)
    assert decide(command) != Allow()


@seeded(150)
@given(
    st.sampled_from(SIMPLE),
    st.lists(st.sampled_from(PREFIXES), max_size=3),
    st.randoms(use_true_random=False),
)
def test_quoting_and_prefixes_never_make_a_dangerous_command_allowed(command, prefixes, random):
    quoted = "".join(
        letter if letter == " " else random.choice(QUOTINGS).format(letter) for letter in command
    )
    assert decide(" ".join([*prefixes, quoted])) != Allow()


def test_a_dangerous_command_is_harmless_as_quoted_data():
    for command in DANGEROUS:
        assert decide(f"grep -rn -e {shlex.quote(command)} docs") == Allow(), command


@seeded(200)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14), st.sampled_from(["", " "]))
def test_no_jumble_of_shell_crashes(fragments, separator):
    assert isinstance(decide(separator.join(fragments)), Allow | Ask | Refuse)


@seeded(200)
@given(st.sampled_from(SAMPLES), st.integers(0, 60), st.integers(0, 6), st.sampled_from(FRAGMENTS))
def test_no_damaged_command_crashes(row, start, length, fragment):
    command = row["command"]
    assert isinstance(decide(command[:start] + fragment + command[start + length :]), Allow | Ask | Refuse)


@seeded(100)
@given(st.sampled_from(["bash", "python", "read", "write", "glob", "grep", "attach"]), st.text() | st.none())
def test_no_argument_crashes_any_tool(tool, value):
    arguments = dict.fromkeys(["command", "code", "path", "pattern", "include"], value)
    assert isinstance(decide_tool(tool, arguments, workspace="/w", rules=Rules()), Allow | Ask | Refuse)


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("echo " + "a" * MAX_LENGTH, id="length"),
        pytest.param("echo " + "$(echo " * MAX_DEPTH + ")" * MAX_DEPTH, id="substitutions"),
        pytest.param("( " * 3000 + "ls" + " )" * 3000, id="subshells"),
        pytest.param("env " * (MAX_DEPTH + 1) + "ls", id="wrappers"),
        pytest.param("a=1;" * (MAX_COMMANDS + 1), id="steps"),
        pytest.param("echo " + "{a,b}" * 40, id="braces"),
        pytest.param("a=xx; " + "a=$a$a; " * 60, id="doubling"),
        pytest.param("a|" * 40_000, id="pipes"),
        pytest.param(")" * 90_000, id="errors"),
        pytest.param("${" * 49_000, id="open-brackets"),
    ],
)
def test_a_command_past_a_limit_is_refused(command):
    verdict = decide(command)
    assert isinstance(verdict, Refuse)
    assert verdict.reasons[0].rule == "too-large"


def test_long_ordinary_commands_are_within_the_limits():
    assert decide(" && ".join(["echo a"] * 200)) == Allow()
    assert decide("cat > a.py <<'EOF'\n" + "print('é', (1 + 2))  # rm -rf\n" * 3000 + "EOF") == Allow()
