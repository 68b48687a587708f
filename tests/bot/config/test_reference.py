"""The example file and the docs say what the code does."""

import re
import tomllib
from pathlib import Path

import pytest

from bot.config import Policy, RepoPolicy, load_settings, parse_policy
from bot.config.policy_file import sections
from bot.config.settings import VARIABLES
from bot.setup.permissions import RECOMMENDED, REQUIRED, permissions_for
from bot.telemetry import Telemetry
from github_ops import Operation

ROOT = Path(__file__).parents[3]
REFERENCE = (ROOT / "docs/configuration.md").read_text()
ROW = re.compile(r"^\| `(\w+)` \| (?:`(.*?)`|required|) ?\|", re.M)


def assert_variables_and_defaults_match(listed):
    assert listed.keys() == VARIABLES.keys()
    assert load_settings(listed, None) == load_settings({}, None)
    defaults = load_settings({}, None)
    unstated = {name for name, value in listed.items() if not value and getattr(defaults, VARIABLES[name])}
    assert unstated == {"SAYSO_HOME", "SAYSO_CONFIG"}  # described in words


def test_the_example_env_file_lists_every_variable_with_its_default():
    text = (ROOT / ".env.example").read_text()
    assert_variables_and_defaults_match(
        dict(re.findall(r"^(?:# )?((?:SAYSO|SLACK|GITHUB)_\w+)=(.*)", text, re.M))
    )
    assert load_settings({}, ROOT / ".env.example").model == ""


def test_the_reference_lists_every_variable_with_its_default():
    assert_variables_and_defaults_match(dict(ROW.findall(REFERENCE.partition("## `sayso.toml`")[0])))


def test_the_reference_names_every_variable_of_the_cloud_sandboxes():
    sources = "".join(path.read_text() for path in (ROOT / "agent").rglob("*.py"))
    read = set(re.findall(r'(?:environ\.get\(|_VARIABLE = )"((?:CODER|DAYTONA)_\w+)"', sources))
    assert set(re.findall(r"`((?:CODER|DAYTONA)_\w+)`", REFERENCE)) == read != set()


@pytest.mark.parametrize("section", sections())
def test_the_reference_lists_every_policy_key_with_its_default(section):
    rows = dict(ROW.findall(REFERENCE.partition(f"### `[{section}]`")[2].partition("\n##")[0]))
    assert list(rows) == [key for key in sections()[section] if f"{section}.{key}" not in sections()]
    name, needed = {
        "repos.NAME": ('"a/b"', ""),
        "mcp.NAME": ("x", 'url = "https://x"\n'),
        "registries.NAME": ("x", 'kind = "go"\nurl = "https://x"\n'),
        "triggers.NAME": ("x", 'from_bot = "B1"\nchannel = "C1"\nowner = "U1"\nprompt = "Look."\n'),
    }.get(section, ("C1", ""))
    heading = f"[{section.replace('NAME', name)}]\n{needed}"
    stated = "\n".join(f"{key} = {default}" for key, default in rows.items() if default)
    assert parse_policy(heading + stated).digest == parse_policy(heading).digest


def test_the_reference_has_every_section_and_a_valid_example():
    assert set(re.findall(r"^### `\[(\w+)", REFERENCE, re.M)) == Policy.model_fields.keys()
    example = re.search(r"```toml\n(.*?)```", REFERENCE, re.S)[1]
    assert parse_policy(example).repo(next(iter(tomllib.loads(example)["repos"]))) != RepoPolicy()


def test_the_operations_page_lists_every_metric():
    served = re.findall(r"^# TYPE (sayso_\w+) ", Telemetry().render().decode(), re.M)
    assert set(re.findall(r"^\| `(sayso_\w+)`", (ROOT / "docs/operations.md").read_text(), re.M)) == set(
        served
    )


def test_the_setup_page_lists_the_apps_permissions():
    def listed(*marks):
        rows = re.findall(rf"^\| (.*?) \|.*\| (?:{'|'.join(marks)}) \|$", page, re.M)
        return dict(re.findall(r"`(\w+): (read|write)`", " ".join(rows)))

    page = (ROOT / "docs/setup.md").read_text()
    assert listed("Needed") == permissions_for(REQUIRED)
    assert listed("Needed", "Included") == permissions_for(REQUIRED + RECOMMENDED)
    assert listed("Needed", "Included", "Left out") == permissions_for(Operation)
