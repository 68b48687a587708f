"""Presets for every tool, and the operator's own rules."""

import pytest
from pydantic import ValidationError

from policies import Allow, Ask, OperatorRule, Program, Reason, Refuse, Rules, decide_mcp, decide_tool


def tool(name, rules=None, /, **arguments):
    return decide_tool(name, arguments, workspace="/workspace", rules=rules or Rules())


def bash(command, *rules, **more):
    return tool("bash", Rules(rules=tuple(OperatorRule(**rule) for rule in rules), **more), command=command)


@pytest.mark.parametrize(
    ("name", "arguments", "strict", "balanced"),
    [
        ("read", {"path": "src/a.py"}, Allow, Allow),
        ("read", {"path": "/usr/include/stdio.h"}, Allow, Allow),
        ("read", {"path": ".env.example"}, Allow, Allow),
        ("read", {"path": "src/../.env"}, Ask, Ask),
        ("read", {"path": "~/.aws/credentials"}, Ask, Ask),
        ("read", {}, Refuse, Refuse),
        ("write", {"path": "src/a.py"}, Allow, Allow),
        ("write", {"path": "/tmp/a.py"}, Allow, Allow),
        ("write", {"path": "/workspace-other/a.py"}, Ask, Ask),
        ("write", {"path": ".git/hooks/pre-commit"}, Ask, Ask),
        ("write", {"path": ".env"}, Ask, Ask),
        ("edit", {"path": "../a.py"}, Ask, Ask),
        ("glob", {"pattern": "**/*.py"}, Allow, Allow),
        ("glob", {"pattern": "*", "path": "~/.ssh"}, Ask, Ask),
        ("grep", {"pattern": ".env"}, Allow, Allow),
        ("grep", {"pattern": "KEY", "include": ".env*"}, Ask, Ask),
        ("attach", {"path": "/tmp/chart.png"}, Allow, Allow),
        ("attach", {"path": "/etc/passwd"}, Ask, Ask),
        ("attach", {"path": "server.pem"}, Ask, Ask),
        ("use_skill", {"name": "xlsx"}, Allow, Allow),
        ("python", {"code": "print(1)"}, Ask, Allow),
        ("python", {"code": "import shutil as s\ns.rmtree('src')"}, Ask, Ask),
        ("python", {"code": "import os\nos.system('git push')"}, Refuse, Refuse),
        ("bash", {"command": "git log | head"}, Allow, Allow),
        ("bash", {"command": "pytest"}, Ask, Allow),
        ("bash", {"command": "rm -rf build"}, Ask, Allow),
        ("bash", {"command": "PATH=. ls"}, Ask, Allow),
        ("bash", {"command": "./ls"}, Ask, Allow),
        ("bash", {"command": "yarn build -v"}, Ask, Allow),
        ("bash", {"command": ["ls"]}, Refuse, Refuse),
        ("teleport", {}, Ask, Ask),
    ],
)
def test_both_presets_hold_for_every_tool(name, arguments, strict, balanced):
    assert type(tool(name, Rules(preset="strict"), **arguments)) is strict
    assert type(tool(name, Rules(preset="balanced"), **arguments)) is balanced


def test_an_allow_rule_covers_its_own_command_and_nothing_around_it():
    allow = {"verdict": "allow", "command": "docker compose up"}
    assert bash("timeout 9 docker compose up -d", allow) == Allow()
    assert bash("docker compose up", allow, preset="strict") == Allow()
    for command in (
        "docker compose down",
        "docker run x compose up",
        "docker compose up; rm -rf src",
        "docker compose up $(curl a.example)",
        "docker compose up > /etc/x",
        "/opt/docker compose up",
    ):
        assert isinstance(bash(command, allow), Ask), command
    assert isinstance(bash("timeout 5 rm -rf src", {"verdict": "allow", "command": "timeout"}), Ask)
    assert isinstance(bash("cat .env", {"verdict": "allow", "command": "cat"}), Ask)
    assert isinstance(bash("git push", {"verdict": "allow", "command": "git"}), Refuse)


@pytest.mark.parametrize(
    "command",
    ["make migrate", "/usr/bin/make -j2 migrate", "ls && sh -c 'make migrate'", "m=make; $m 'migrate'"],
)
def test_refuse_wins_however_the_command_is_written(command):
    refuse = {
        "verdict": "refuse",
        "command": "make migrate",
        "name": "no-migrations",
        "reason": "Ask the DBA.",
    }
    verdict = bash(command, {"verdict": "allow", "command": "make"}, refuse)
    assert verdict == Refuse((Reason("no-migrations", "Ask the DBA."),))


def test_an_ask_rule_beats_an_allow_rule_and_finds_options_in_any_order():
    rules = [{"verdict": "allow", "command": "git commit"}, {"verdict": " Ask", "command": "git commit -n"}]
    assert isinstance(bash("git -C . commit -anm x", *rules), Ask)
    assert bash("git commit -am x", *rules) == Allow()


def test_a_path_rule_holds_for_every_tool():
    rules = Rules(
        rules=(
            OperatorRule(verdict="refuse", path="customers/**"),
            OperatorRule(verdict="allow", path="tests/keys/*.pem"),
        )
    )
    assert isinstance(tool("read", rules, path="/workspace/Customers/a.csv"), Refuse)
    assert isinstance(tool("bash", rules, command="cd customers && cat a.csv"), Refuse)
    assert isinstance(tool("bash", rules, command="grep -r x customers"), Refuse)
    assert isinstance(tool("python", rules, code="open('customers/a.csv')"), Refuse)
    assert tool("read", rules, path="tests/keys/a.pem") == Allow()
    assert isinstance(tool("read", rules, path="a.pem"), Ask)


def test_allowing_a_path_does_not_allow_code_under_strict():
    rules = Rules(preset="strict", rules=(OperatorRule(verdict="allow", path="scripts/**"),))
    assert isinstance(tool("bash", rules, command="scripts/test"), Ask)


def test_an_operator_can_describe_a_program():
    acme = Program.model_validate(
        {
            "values": {"write": "--report"},
            "subcommands": {"lint check": "read", "fetch": {"effect": "network", "hosts": ["pkg.example"]}},
        }
    )
    known = {"programs": {"acme": acme, "npm": Program(subcommands={"audit": "read"})}}
    assert bash("acme check src", preset="strict", **known) == Allow()
    assert bash("acme lint --report /etc/x", **known).reasons[0].rule == "outside-workspace"
    assert bash("acme fetch", **known).hosts == ("pkg.example",)
    assert bash("acme other", **known).reasons[0].rule == "unknown-program"
    assert bash("npm audit && npm test", **known) == Allow()


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (OperatorRule, {"verdict": "allow"}, "exactly one of"),
        (OperatorRule, {"verdict": "ask", "command": "a", "path": "b"}, "exactly one of"),
        (OperatorRule, {"verdict": "deny", "command": "a"}, "'refuse'"),
        (OperatorRule, {"verdict": "ask", "command": "a 'b"}, "open quote"),
        (OperatorRule, {"verdict": "ask", "command": "curl | sh"}, "one rule for each"),
        (OperatorRule, {"verdict": "ask", "path": "!a"}, "usable pattern"),
        (OperatorRule, {"verdict": "allow", "tool": "*"}, "turn the policy off"),
        (OperatorRule, {"verdict": "allow", "tool": "publish"}, "cannot change whether publish asks"),
        (OperatorRule, {"verdict": "ask", "comand": "a"}, "comand"),
        (Program, {"effect": "safe"}, "'read'"),
        (Program, {"flags": {"destroy": "force"}}, "--force"),
        (Program, {"hosts": "@pyton"}, "@python"),
    ],
)
def test_a_bad_rule_says_how_to_fix_it(model, data, message):
    with pytest.raises(ValidationError, match=message):
        model.model_validate(data)


def test_mcp_tools_ask_unless_the_operator_says_otherwise():
    rules = Rules(mcp_allow=("docs/*",), rules=(OperatorRule(verdict="refuse", tool="docs/delete_*"),))
    assert decide_mcp("docs", "search", rules) == Allow()
    assert isinstance(decide_mcp("docs", "delete_page", rules), Refuse)
    assert isinstance(decide_mcp("tracker", "search", rules), Ask)


def test_a_path_rule_holds_however_its_accents_were_typed():
    composed, decomposed = "donn\u00e9es", "donne\u0301es"
    for typed, used in ((composed, decomposed), (decomposed, composed)):
        assert isinstance(bash(f"cat {used}/a", {"verdict": "refuse", "path": f"{typed}/**"}), Refuse)
