import base64
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from bot.config import Settings, load_settings, parse_duration, parse_repo
from bot.config.env_file import read_env_file, with_variables
from bot.errors import ConfigError

BOT_TOKEN = "xox" + "b-1111-2222-sampleSampleSample"
APP_TOKEN = "xap" + "p-1-A111-2222-sampleSampleSample"


def as_pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


@pytest.fixture(scope="module")
def pem():
    return as_pem(rsa.generate_private_key(65537, 2048))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text="", **environ):
        Path(".env").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(environ)

    return load


def test_nothing_set_gives_defaults_that_listen_on_loopback(load, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    settings = load()
    assert (settings.host, settings.sandbox, settings.home) == ("127.0.0.1", "bubblewrap", tmp_path / "sayso")
    assert (settings.worker_timeout, settings.slack_bot_token) == (timedelta(seconds=30), "")


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbfSAYSO_MODEL=openai/m\r\n",
        "SAYSO_MODEL=openai/m\r\n".encode("utf-16"),
        "# café\nSAYSO_MODEL=openai/m".encode("cp1252"),
        "# a\rSAYSO_MODEL=openai/m\r",
        '  export SAYSO_MODEL = " openai/m "  # why',
        "SAYSO_MODEL=“openai/m”",
        "SAYSO_MODEL=\u00a0openai/m\u200b",
        "sayso_model='openai/m'",
    ],
)
def test_an_env_file_is_read_however_it_was_saved(load, text):
    assert load(text).model == "openai/m"


def test_only_loading_reads_the_environment(monkeypatch):
    monkeypatch.setenv("SAYSO_PORT", "1")
    assert (Settings().port, Settings(port=2).port, load_settings(env_file=None).port) == (3000, 2, 1)
    assert Settings(github_server_url="git.corp.example").github_api_url == "https://git.corp.example/api/v3"


def test_the_environment_wins_and_loses_its_quotes(load):
    settings = load("SAYSO_PORT=1\nSAYSO_SANDBOX=Host\nSAYSO_HOME=state", SAYSO_PORT='"8080" ')
    assert (settings.port, settings.sandbox, settings.home) == (8080, "host", Path.cwd() / "state")


@pytest.mark.parametrize(
    "typed",
    [
        lambda pem: pem,
        lambda pem: f'"{pem}"',
        lambda pem: pem.replace("\n", "\\n"),
        lambda pem: "'" + pem.replace("\n", "\\r\\n") + "'",
        lambda pem: pem.replace("\n", " "),
        lambda pem: base64.b64encode(pem.encode()).decode(),
        lambda pem: "./my key.pem",
    ],
)
def test_a_key_is_read_in_every_form_that_people_paste(load, pem, typed):
    Path("my key.pem").write_bytes(pem.replace("\n", "\r\n").encode())
    settings = load(f"GITHUB_APP_PRIVATE_KEY={typed(pem)}\nSAYSO_MODEL=m\n")
    assert (settings.github_app_private_key, settings.model) == (pem, "m")


@pytest.mark.parametrize(
    ("server", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://git.corp.example", "https://git.corp.example/api/v3"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
    ],
)
def test_either_github_address_gives_the_other(load, server, api):
    assert load(GITHUB_SERVER_URL=server + "/").github_api_url == api
    assert load(GITHUB_API_URL=api.removeprefix("https://")).github_server_url == server


def test_addresses_are_given_one_spelling(load):
    settings = load(SLACK_API_URL="http://127.0.0.1:9/api", SAYSO_DATABASE_URL="postgres://db/sayso")
    assert settings.slack_api_url == "http://127.0.0.1:9/api/"
    assert settings.database_url == "postgresql://db/sayso"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("SAYSO_MODLE=m", "Did you mean SAYSO_MODEL?"),
        ("SLACK_BOT_TOKN=x", "Did you mean SLACK_BOT_TOKEN?"),
        ("GITHUB_PRIVATE_KEY=x", "Did you mean GITHUB_APP_PRIVATE_KEY?"),
        ("SAYSO_COLOUR_SCHEME=x", "SAYSO_COLOUR_SCHEME is not a setting"),
        ("SAYSO_SANDBOX=bublewrap", 'Did you mean "bubblewrap"?'),
        ("SAYSO_PORT=http", "SAYSO_PORT must be a whole number"),
        ("SAYSO_PORT=70000", "SAYSO_PORT must be less than or equal to 65535"),
        ("SAYSO_HOST=localhost:80", "The port goes in SAYSO_PORT"),
        ("SAYSO_DRAIN_TIMEOUT=30", "SAYSO_DRAIN_TIMEOUT must be a number with a unit"),
        ("SAYSO_DATABASE_URL=mysql://db", "must start with postgresql://"),
        ("SAYSO_SIGNING_KEY=/no/such.pem", "no readable file at /no/such.pem"),
        ("GITHUB_SERVER_URL=ftp://x", "GITHUB_SERVER_URL must be an address"),
        ("A=1\n\nSAYSO_MODEL: m", "line 3"),
        ('SAYSO_MODEL="m', "line 1"),
        ("# café\nSAYSO_COMMIT_NAME=Zoë".encode("cp1252"), "line 2: a character is not UTF-8"),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(load, line, message):
    with pytest.raises(ConfigError) as caught:
        load(line)
    assert message in str(caught.value)


def test_other_programs_variables_are_left_alone_but_hinted_at(load):
    settings = load("GITHUB_TOKEN=x\nSLACK_APP_ID=A1", GITHUB_PRIVATE_KEY="x", SAYSO_SERVICE_HOST="x")
    assert "GITHUB_PRIVATE_KEY is set" in settings.problems()["GITHUB_APP_PRIVATE_KEY"]


def test_serving_names_everything_wrong_at_once_and_repeats_no_value(load, pem):
    damaged = pem.splitlines()[3]
    settings = load(SLACK_BOT_TOKEN=APP_TOKEN, GITHUB_APP_ID="Iv1.abc", GITHUB_APP_PRIVATE_KEY=damaged)
    with pytest.raises(ConfigError) as caught:
        settings.require_for_serving()
    message = str(caught.value)
    for name in ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "GITHUB_APP_ID", "_PRIVATE_KEY", "SAYSO_MODEL"):
        assert name in message
    assert APP_TOKEN not in message
    assert damaged not in message


def test_only_an_rsa_key_passes_for_the_app(load, pem):
    text = f"SLACK_BOT_TOKEN={BOT_TOKEN}\nSLACK_APP_TOKEN={APP_TOKEN}\nGITHUB_APP_ID=7\nSAYSO_MODEL=m"
    assert load(text, GITHUB_APP_PRIVATE_KEY=pem).problems() == {}
    other = load(text, GITHUB_APP_PRIVATE_KEY=as_pem(ed25519.Ed25519PrivateKey.generate()))
    assert "not an RSA" in other.problems()["GITHUB_APP_PRIVATE_KEY"]


def test_secrets_are_listed_for_masking_and_kept_out_of_reprs(load, pem):
    settings = load(
        "OPENAI_API_KEY=provider-value-1",
        SLACK_BOT_TOKEN=BOT_TOKEN,
        GITHUB_APP_PRIVATE_KEY=pem,
        SAYSO_DATABASE_URL="postgresql://sayso:long%20database%20word@db/sayso",
        CODER_SESSION_TOKEN="provider-value-2",
        TOKENIZERS_PARALLELISM="not-a-secret",
    )
    expected = {BOT_TOKEN, pem.splitlines()[2], "long database word", "provider-value-1", "provider-value-2"}
    assert expected <= set(settings.secrets())
    assert "not-a-secret" not in settings.secrets()
    assert not [secret for secret in settings.secrets() if secret in f"{settings!r} {settings}"]


def test_provider_variables_reach_the_environment_and_ours_do_not(tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_API_BASE=from-file\nKEPT=from-file\nSLACK_BOT_TOKEN={BOT_TOKEN}")
    code = (
        "import os, bot.config; bot.config.load_settings();"
        "print(*map(os.environ.get, ['OPENAI_API_BASE', 'KEPT', 'SLACK_BOT_TOKEN']))"
    )
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KEPT": "outer"}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert output.split() == ["from-file", "outer", "None"]


def test_setting_variables_keeps_the_other_lines(tmp_path):
    odd = 'a "b" \\n #c ${D}\ne'
    text = with_variables("# note\n\nA=1\nexport B='2' # old\nC=3", {"B": odd, "E": "5"})
    (tmp_path / "env").write_text(text)
    assert text.startswith("# note\n\nA=1\n")
    assert read_env_file(tmp_path / "env") == {"A": "1", "B": odd, "C": "3", "E": "5"}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), (" 15M ", 900), ("1h30m", 5400), ("1.5 hours", 5400), ("2 days", 172_800), ("500ms", 0.5)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "15", 15, "-1h", "0s", "1 month", "1,5h", "999999999999w", True])
def test_a_duration_is_never_guessed(text):
    with pytest.raises(ValueError, match="must be"):
        parse_duration(text)


@pytest.mark.parametrize(
    "text",
    [
        " Acme/my.app/ ",
        "https://github.com/Acme/my.app.git",
        "github.com/Acme/my.app/pull/4#top",
        "git@github.com:Acme/my.app.git",
        "ssh://git@git.corp.example:22/Acme/my.app",
        "<https://github.com/Acme/my.app?tab=readme|the repo>",
    ],
)
def test_a_repository_by_name_or_link(text):
    assert parse_repo(text) == "Acme/my.app"


@pytest.mark.parametrize("text", ["app", "a/b/c", "acme/..", "../app", "https://github.com/acme", "-x/y"])
def test_what_is_not_a_repository_is_refused(text):
    with pytest.raises(ValueError, match="owner/name"):
        parse_repo(text)
