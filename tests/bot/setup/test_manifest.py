"""The Slack app asks for exactly the scopes that the code's calls and the manifest's events need."""

import re
from pathlib import Path

import bot
from bot.demo.standins.clock import Clock
from bot.demo.standins.slack.api import WebApi
from bot.demo.standins.slack.workspace import EVENT_SCOPES, FAMILIES, Workspace
from bot.setup.slack import manifest

PACKAGE = Path(bot.__file__).parent
METHOD = re.compile(
    r'"((?:apps|auth|bots|chat|conversations|files|reactions|users|usergroups|views)\.(?!txt")[a-zA-Z.]+)"'
)
# These need a scope for each kind of conversation that the bot can be mentioned in.
BY_CONVERSATION = {"info": "read", "members": "read", "history": "history", "replies": "history"}


def scopes_of(method):
    family, _, name = method.partition(".")
    if family == "conversations" and name in BY_CONVERSATION:
        return {f"{kind}:{BY_CONVERSATION[name]}" for kind in FAMILIES}
    return {WebApi(Workspace(Clock(), None, None)).methods[method][0]}


def test_the_manifests_scopes_are_those_that_the_code_needs():
    sources = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "demo")]
    methods = {method for path in sources for method in METHOD.findall(path.read_text())}
    events = manifest()["settings"]["event_subscriptions"]["bot_events"]
    needed = {EVENT_SCOPES[event] for event in events}.union(*map(scopes_of, methods)) - {None}
    assert set(manifest()["oauth_config"]["scopes"]["bot"]) == needed
