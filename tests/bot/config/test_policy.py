import os
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from bot.config import Policy, PolicyFile, Settings, load_policy, load_settings, parse_policy
from bot.errors import ConfigError
from policies import ApprovalRule

SAMPLE = """\
[policy]
preset = "strict"
approval_ttl = "90m"

[network]
allow = ["@python"]

[users]
U0123 = "octo-dev"

[channels.C0123]
repo = "acme/app"

[repos."acme/app"]
approvers = ["U0456", "S0789"]
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, text, *, age=60):
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)


def test_a_file_gives_its_values_and_the_defaults():
    policy = parse_policy(SAMPLE)
    assert (policy.preset, policy.approval_ttl) == ("strict", timedelta(minutes=90))
    assert (policy.channel_repo("C0123"), policy.channel_repo("C9")) == ("acme/app", None)
    assert policy.repo("ACME/App").approval_rule.approvers == ("U0456", "S0789")
    assert "pypi.org" in policy.rules().network_allow
    assert policy.limits.max_steps == 100


def test_absent_approvers_differ_from_none_at_all():
    policy = parse_policy('[repos."a/b"]\napprovers = []')
    assert policy.repo("a/b").approvers == ()
    assert policy.repo("a/c").approvers is policy.repo(None).approvers is None


def test_a_sandbox_that_is_not_contained_gets_strict():
    policy = parse_policy("")
    assert (policy.rules().preset, policy.rules(contained=False).preset) == ("balanced", "strict")


def test_operator_rules_programs_and_mcp_tools_reach_the_rules():
    rules = parse_policy(
        '[[policy.rules]]\nverdict = "refuse"\ncommand = "terraform apply"\n'
        '[policy.programs]\nmytool = "read"\n'
        '[mcp.docs]\nurl = "https://docs.example/mcp"\nallow = ["search"]'
    ).rules()
    assert (rules.rules[0].command, rules.programs["mytool"].effect) == ("terraform apply", "read")
    assert rules.mcp_allow == ("docs/search",)


def test_the_same_policy_as_people_type_it_has_the_same_digest(tmp_path):
    typed = (
        "\ufeff[Policy]\r\nPreset = “ Strict”\r\napproval-ttl\u00a0= '1 h 30 min' # why\r\n"
        "[network]\r\nallow = '@Python'\r\n[users]\r\n'<@u0123>' = '@octo-dev'\r\n"
        "[channels]\r\n'https://x.slack.com/archives/C0123' = 'https://github.com/acme/app.git'\r\n"
        "[repos.acme/app]\r\napprovers = '@U0456, <!subteam^S0789|@ops>'"
    )
    (tmp_path / "sayso.toml").write_bytes(typed.encode())
    assert load_policy().digest == parse_policy(SAMPLE).digest
    assert parse_policy(SAMPLE.replace("U0456", "U0457")).digest != parse_policy(SAMPLE).digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[limit]\nmax_steps = 1", "limit is not a setting. Did you mean limits?"),
        ("[limits]\nmax_step = 1", "limits.max_step is not a setting. Did you mean max_steps?"),
        ("[policy]\nmax_steps = 1", "It belongs under [limits]."),
        ("preset = 'strict'", "It belongs under [policy]"),
        ("[repos.'a/b']\naprovers = []", 'repos."a/b".aprovers is not a setting. Did you mean approvers?'),
        ("[sandbox.coder]\ntemplte = 'x'", "Did you mean template?"),
        ("[[policy.rules]]\nverdict = 'ask'\ncomand = 'x'", "rules[1].comand is not a setting. Did you mean"),
        ("[policy.programs.x.subcommands.y]\nefect = 'read'", "Did you mean effect?"),
        ("[policy]\npreset = 'stirct'", 'Did you mean "strict"?'),
        ("[policy]\npreset = strict", "line 2"),
        ("[policy]\n[policy]", "only once"),
        ("[policy]\napproval_ttl = 24", "policy.approval_ttl must be a number with a unit"),
        ("[limits]\nmax_steps = true", "limits.max_steps must be a number"),
        ("[limits]\nmax_steps = 0", "limits.max_steps must be greater than 0"),
        ("[limits]\nmax_cost_usd = nan", "limits.max_cost_usd must be"),
        ("[limits]\nmax_steps = 1\nmax-steps = 2", "two spellings"),
        ("[repos.'a/b']\n[repos.'A/B']", "lists a/b twice"),
        ("[repos.'a/b']\napprovers = ['susan']", "approvers[1] must be the id of a Slack member"),
        ("[repos.app]", 'repos.app must name a repository as "owner/name"'),
        ("[channels.general]\nrepo = 'a/b'", "must be a channel's id"),
        ("[network]\nallow = ['@pyton']", "is not a named set"),
        ("[mcp.x]\nallow = []", "mcp.x needs either command or url"),
        ("[limits]\nwatch_interval = '500ms'", 'limits.watch_interval must be at least "1s"'),
        ("[agent]\nprice = { input = 1 }", "agent.price.output is missing"),
        ("[agent]\nprice = { input = 1, ouput = 2 }", "Did you mean output?"),
        (
            "[repos.'a/b']\ncommand_approvers = 'susan'",
            "command_approvers[1] must be the id of a Slack member",
        ),
        ("[repos.'a/b']\nbranch_prefix = ''", "must be the start of a branch name"),
        ("[repos.'a/b']\nbranch_prefix = 'a/../'", "must be the start of a branch name"),
        ("[registries.x]\nkind = 'go'\nurl = 'https://u:p@x'", "with no password"),
        ("[registries.x]\nkind = 'go'\nurl = 'x'\ntoken = 'a'\nusername = 'b'", "Keep one of the two"),
        ("[triggers.x]\nschedule = '0 25 * * *'", 'triggers.x.schedule is "0 25 * * *", which is not a cron'),
        ("[triggers.x]\nschedule = '0 0 30 2 *'", "a date that never comes"),
        ("[triggers.x]\nschedule = '0 0 6 * * 1'", "not a cron line"),
        ("[triggers.x]\nschedule = 'R 6 * * *'", "not a cron line"),
        ("[triggers.x]\ntimezone = 'GMT+2'", 'not a time zone. Write one such as "Europe/Berlin"'),
        (
            "".join(f"[triggers.{n}]\nfrom_bot='B1'\nchannel='C1'\nowner='U1'\nprompt='Go'\n" for n in "xy"),
            "triggers has both x and y for alerts from B1 in C1",
        ),
        (
            "[triggers.x]\ntimezone = 'Berlin'",
            '"Berlin", which is not a time zone. Did you mean "Europe/Berlin"?',
        ),
        ("[triggers.x]\nchannel = '#alerts'", 'triggers.x.channel is "#alerts", but must be a channel'),
        ("[triggers.x]\nchannel = 'C1'\nowner = 'U1'\nprompt = 'Go.'", "needs either schedule or from_bot"),
        ("limits = 4", "limits must be a table"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, message):
    with pytest.raises(ConfigError) as caught:
        parse_policy(text)
    assert message in str(caught.value)


RULE = '[[policy.rules]]\nverdict = "refuse"\npath = "données/l’été/**"\n'


@pytest.mark.parametrize(
    "slip",
    [b"# don\x92t\n", b"[limits] # caf\xe9\n", "[agent]\ninstructions = “it’s”\n".encode(), b"[repos.a/b]\n"],
)
def test_a_slip_elsewhere_in_the_file_never_changes_a_rule(slip):
    Path("sayso.toml").write_bytes(slip + RULE.encode())
    assert load_policy().policy.rules[0].path == "données/l’été/**"


def test_a_setting_in_another_encoding_is_refused_by_its_line():
    Path("sayso.toml").write_bytes(f"# café\n{RULE}".encode("cp1252"))
    with pytest.raises(ConfigError, match="line 4: a character is not UTF-8"):
        load_policy()


def test_only_the_default_file_may_be_absent():
    assert load_policy(load_settings({}).config).preset == "balanced"
    with pytest.raises(ConfigError, match="does not exist"):
        load_policy(load_settings({"SAYSO_CONFIG": "sayso.toml"}).config)


@pytest.mark.parametrize("mount", ["/", "state", "state/home/mirrors", "link", "keys", "."])
def test_a_mount_may_not_show_the_bots_secrets(tmp_path, mount):
    Path("link").symlink_to("state")
    settings = load_settings({"SAYSO_HOME": "state/home", "GITHUB_APP_PRIVATE_KEY": "keys/app.pem"})
    assert parse_policy("[sandbox]\nmounts = 'tools'", settings=settings).sandbox.mounts == (
        tmp_path / "tools",
    )
    with pytest.raises(ConfigError, match=r"sandbox\.mounts"):
        parse_policy(f"[sandbox]\nmounts = ['{mount}']", settings=settings)


def test_mounts_are_checked_even_when_no_settings_are_passed(tmp_path):
    Path(".env").write_text("")
    with pytest.raises(ConfigError, match=r"\.env"):
        parse_policy(f"[sandbox]\nmounts = ['{tmp_path}']")


@pytest.mark.parametrize(
    ("name", "value"),
    [("X", "gh" + "p_" + "a1B2" * 9), ("NPM_TOKEN", "correct horse"), ("X", "the-signing-value")],
)
def test_a_secret_may_not_be_put_in_the_sandboxs_environment(name, value):
    settings = Settings(slack_signing_secret="the-signing-value")
    with pytest.raises(ConfigError, match="looks like a secret") as caught:
        parse_policy(f"[sandbox.env]\n{name} = '{value}'", settings=settings)
    assert value not in str(caught.value)


def test_a_setup_command_copied_from_a_web_page_gets_plain_spaces():
    assert parse_policy("[repos.'a/b']\nsetup = 'make\u00a0deps'").repo("a/b").setup == "make deps"


def test_ordinary_sandbox_variables_pass():
    policy = parse_policy("[sandbox.env]\nPATH = '/opt/go/bin:$PATH'\nCI = true\nAPI_KEY = 'dummy-for-tests'")
    assert policy.sandbox.env["PATH"] == "/opt/go/bin:/usr/local/bin:/usr/bin:/bin"
    assert policy.sandbox.env["CI"] == "true"


def test_mcp_values_name_variables():
    server = parse_policy("[mcp.x]\nurl = 'https://x.example'\nheaders.Auth = 'Bearer ${KEY}'").mcp["x"]
    assert server.resolved({"KEY": "k"}).headers == {"Auth": "Bearer k"}
    with pytest.raises(ConfigError, match="KEY"):
        server.resolved({})


def test_a_registrys_credential_names_a_variable_and_stays_out_of_reprs():
    text = "[registries.x]\nkind = 'Node'\nurl = 'npm.example/'\ntoken = '${KEY}'"
    registry = parse_policy(text).registries["x"].resolved({"KEY": "the-value"})
    assert (registry.kind, registry.url, registry.token) == ("node", "https://npm.example", "the-value")
    assert "the-value" not in repr(registry)


def test_a_trigger_is_given_one_spelling():
    text = "schedule = ' 0  6 * * MON'\ntimezone = 'america/new york'\nchannel = '<#C1|ops>'\nowner = '@U1'"
    trigger = parse_policy(f"[triggers.x]\n{text}\nprompt = 'Go.'").triggers["x"]
    assert (trigger.schedule, trigger.timezone, trigger.channel) == ("0 6 * * MON", "America/New_York", "C1")


@pytest.mark.parametrize("night", ["2026-03-28T22:01Z", "2026-10-24T21:01Z"])
@pytest.mark.parametrize(("line", "times"), [("30 2 * * *", 1), ("0 6 * * *", 1), ("30 * * * *", 10)])
def test_a_change_of_the_clocks_neither_repeats_nor_loses_a_time(night, line, times):
    text = f"schedule = '{line}'\ntimezone = 'Europe/Berlin'\nchannel = 'C1'\nowner = 'U1'\nprompt = 'Go.'"
    trigger = parse_policy(f"[triggers.x]\n{text}").triggers["x"]
    start = datetime.fromisoformat(night).timestamp()
    due = {trigger.last_due(start + 600 * step) for step in range(60)}
    assert len({each for each in due if each > start}) == times


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("", ApprovalRule(("U1",), second_person=True)),
        ("command_approvers = 'Requester'", ApprovalRule()),
        ("command_approvers = 'U2, S3'", ApprovalRule(("U2", "S3"))),
    ],
)
def test_commands_may_have_their_own_approvers(line, rule):
    policy = parse_policy(f"[repos.'a/b']\napprovers = ['U1']\nsecond_person = true\n{line}")
    assert policy.repo("a/b").command_approval_rule == rule


def test_a_changed_file_is_reloaded_at_once(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(SAMPLE)
    file = PolicyFile(path)
    for approver in ("U0001", "U0002", "U0003"):
        path.write_text(SAMPLE.replace("U0456", approver))
        assert file.current.repo("acme/app").approvers[0] == approver


@pytest.mark.parametrize("text", ["", "# only a comment\n", SAMPLE[:-8], SAMPLE + "oops = 1\n", None])
def test_a_broken_file_keeps_the_old_policy_and_says_so_once(tmp_path, caplog, text):
    path = tmp_path / "policy.toml"
    save(path, SAMPLE)
    file = PolicyFile(path)
    before = file.current
    path.unlink() if text is None else path.write_text(text)
    assert [file.current for _ in range(3)] == [before] * 3
    assert "policy.toml" in file.problem
    assert len([record for record in caplog.records if record.levelname == "ERROR"]) == 1
    save(path, SAMPLE.replace("strict", "balanced"))
    assert (file.current.preset, file.problem) == ("balanced", None)


def test_a_valid_first_half_is_believed_only_once_it_stands_still(tmp_path):
    path, half = tmp_path / "policy.toml", SAMPLE.partition("[repos")[0]
    save(path, SAMPLE)
    file = PolicyFile(path)
    save(path, half, age=-0.9)
    assert file.current.repo("acme/app").approvers == ("U0456", "S0789")
    save(path, half)
    assert file.current.repo("acme/app").approvers is None


def test_a_default_file_that_appears_later_is_picked_up():
    file = PolicyFile()
    assert (file.current.preset, file.problem) == ("balanced", None)
    Path("sayso.toml").write_text(SAMPLE)
    assert file.current.preset == "strict"


@pytest.mark.parametrize("everywhere", [True, False])
def test_a_repositorys_own_attest_outranks_the_one_for_all(everywhere):
    sections = {"a/on": {"attest": True}, "a/off": {"attest": False}, "a/silent": {"draft": True}}
    policy = Policy(policy={"attest": everywhere}, repos=sections)
    assert [policy.attests(name) for name in (*sections, "a/other")] == [True, False, everywhere, everywhere]
