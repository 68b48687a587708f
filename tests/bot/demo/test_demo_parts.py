"""What the demo passes to the bot, how it refuses bad options, and that text stays text."""

import os
import socket
import subprocess
import sys

import pytest

from bot.demo.bot_process import inherited
from bot.demo.page.mrkdwn import Mrkdwn
from bot.demo.playground import Playground
from bot.demo.standins.github import GitHubStandin
from bot.demo.standins.github.git import git, identity
from bot.demo.standins.slack import SlackStandin
from bot.errors import ConfigError

OWN = dict.fromkeys(
    [
        "PATH",
        "SLACK_BOT_TOKEN",
        "GITHUB_API_KEY",
        "SAYSO_HOME",
        "OPENAI_API_KEY",
        "AWS_PROFILE",
        "DAYTONA_TARGET",
    ],
    "x",
)


@pytest.mark.parametrize(
    ("named", "passed"),
    [
        ({}, set()),
        ({"SAYSO_MODEL": "openai/gpt-5"}, {"OPENAI_API_KEY"}),
        ({"SAYSO_MODEL": "github/gpt-5"}, {"OPENAI_API_KEY"}),
        ({"SAYSO_MODEL": "bedrock/claude"}, {"OPENAI_API_KEY", "AWS_PROFILE"}),
        ({"SAYSO_SANDBOX": "daytona"}, {"DAYTONA_TARGET"}),
    ],
)
def test_the_bot_gets_a_credential_only_for_a_model_or_sandbox_that_was_named(named, passed):
    assert inherited(OWN | named).keys() - {"PATH", "NO_PROXY", "no_proxy"} == passed | named.keys()


@pytest.mark.parametrize(
    ("mrkdwn", "html"),
    [
        (
            "*a* _b_ snake_case_name `*c* &lt;`",
            "<strong>a</strong> <em>b</em> snake_case_name <code>*c* &lt;</code>",
        ),
        ("&lt;b&gt; &amp;lt; <@U1>", '&lt;b&gt; &amp;lt; <span class="mention">@&lt;i&gt;</span>'),
        ("```\n&lt;script&gt;\n```", '<pre tabindex="0">&lt;script&gt;</pre>'),
        ("<javascript:alert(1)|go> <script>", "go script"),
        (
            '<https://a.example/"x|b>',
            '<a href="https://a.example/&#34;x" target="_blank" rel="noreferrer">b</a>',
        ),
    ],
)
def test_only_slacks_own_markup_becomes_html(mrkdwn, html):
    assert Mrkdwn(lambda user: "<i>", lambda url: None)(mrkdwn) == html


async def test_a_repository_is_copied_at_its_branch_and_a_bad_folder_is_explained(tmp_path):
    async with SlackStandin() as slack, GitHubStandin() as github:
        for folder, cause in ((tmp_path / "absent", "not a readable folder"), (tmp_path, "holds no files")):
            with pytest.raises(ConfigError, match=f"--repo .* {cause}"):
                await Playground.create(slack, github, folder, None)
        (tmp_path / "a.txt").write_text("first")
        await git(tmp_path, "init", "--initial-branch=develop")
        assert await (await Playground.create(slack, github, tmp_path, None)).repo.read("a.txt") == b"first"
        await git(tmp_path, "add", "a.txt")
        await git(tmp_path, "commit", "-m", "First", **identity("sample"))
        repo = (await Playground.create(slack, github, tmp_path, None)).repo
        assert await repo.branches() == {
            "develop": (await git(tmp_path, "rev-parse", "HEAD")).decode().strip()
        }


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [sys.executable, "-m", "bot", "demo", "--port", str(taken.getsockname()[1])]
        ended = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})
    assert (ended.returncode, "already in use" in ended.stderr, "Traceback" in ended.stderr) == (
        2,
        True,
        False,
    )
