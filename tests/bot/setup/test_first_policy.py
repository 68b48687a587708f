import json
import re
from urllib.parse import parse_qs, urlsplit

from bot.config import Settings, parse_policy
from bot.setup.first_policy import first_policy
from bot.setup.slack import creation_link
from bot.setup.toolchains import find_toolchains


def install(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return path


def test_toolchains_are_mounted_but_never_a_folder_that_holds_more(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(install(tmp_path / "project/bin/php").parent.parent)
    node = install(tmp_path / ".nvm/versions/node/v22/bin/node")
    cargo = install(tmp_path / ".rustup/toolchains/stable-x86_64/bin/cargo")
    go = install(tmp_path / 'my "go"/bin/go')
    unsafe = [".cargo/bin/cargo", ".local/bin/ruby", "bin/java", ".pyenv/shims/python3", "project/bin/php"]
    path = ":".join(str(each.parent) for each in [*(install(tmp_path / name) for name in unsafe), node, go])
    settings = Settings(home=tmp_path / "state")

    text = first_policy("", "", {}, find_toolchains(settings, path))
    sandbox = parse_policy(text, settings=settings).sandbox
    assert sandbox.mounts == tuple(each.parent.parent for each in (node, go, cargo))
    assert sandbox.env["PATH"].startswith(f"{node.parent}:{go.parent}:{cargo.parent}:/usr/")


def test_the_first_policy_is_the_default_one_and_its_examples_are_valid():
    text = first_policy("", "", {}, [])
    assert parse_policy(text).digest == parse_policy("").digest
    uncommented = re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.M)
    assert parse_policy(uncommented).repo("owner/name").setup == "make deps"


def test_the_slack_link_carries_the_manifest():
    manifest = json.loads(parse_qs(urlsplit(creation_link()).query)["manifest_json"][0])
    assert "app_mentions:read" in manifest["oauth_config"]["scopes"]["bot"]
    assert manifest["settings"]["socket_mode_enabled"] is True
