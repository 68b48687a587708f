"""The Slack app: the link that creates it, and checks of its tokens, scopes and channels."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import yaml
from yarl import URL

from agent.proxies import diagnose
from bot.chat.service import SlackError
from bot.config import Policy, Settings
from bot.setup.checks import Check
from bot.slack.api import Slack
from bot.slack.socket import BLOCKED

_NETWORK = "Check this machine's network and SLACK_API_URL."


def manifest() -> dict[str, Any]:
    """`manifest.yml`, which is inside the package once installed and beside it in a checkout."""
    package = Path(__file__).parent.parent
    file = next(path for folder in (package, package.parent) if (path := folder / "manifest.yml").exists())
    return dict(yaml.safe_load(file.read_text()))


def creation_link() -> str:
    text = json.dumps(manifest(), separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(text, safe='')}"


@asynccontextmanager
async def _connected(token: str, settings: Settings) -> AsyncIterator[Slack]:
    slack = Slack(token, settings.slack_api_url)
    try:
        yield slack
    finally:
        await slack.close()


def _refused(name: str, error: SlackError, fix: str) -> Check:
    detail = (
        f"Slack could not be reached ({error.code})." if error.is_passing else f"Slack says {error.code}."
    )
    return Check(name, "failed", detail, (error.fix or _NETWORK) if error.is_passing else fix)


async def check_bot_token(settings: Settings) -> list[Check]:
    fix = "Set SLACK_BOT_TOKEN to the Bot User OAuth Token, under OAuth & Permissions in the app's settings."
    async with _connected(settings.slack_bot_token, settings) as slack:
        try:
            me = await slack.read("auth.test")
        except SlackError as error:
            return [_refused("slack token", error, fix)]
        # Slack names a token's scopes only in a header.
        headers = (await slack.client.auth_test()).headers
    token = Check("slack token", "ok", f"Signed in to {me.get('team')} as @{me.get('user')}.")
    granted = next((value for name, value in headers.items() if name.lower() == "x-oauth-scopes"), None)
    if granted is None:
        return [token, Check("slack scopes", "skipped", "Slack did not list the token's scopes.")]
    needed = manifest()["oauth_config"]["scopes"]["bot"]
    if missing := [scope for scope in needed if scope not in granted.replace(" ", "").split(",")]:
        fix = "Add what is missing under OAuth & Permissions > Bot Token Scopes, then reinstall the app."
        return [token, Check("slack scopes", "failed", f"The app lacks {', '.join(missing)}.", fix)]
    return [token, Check("slack scopes", "ok", f"All {len(needed)} scopes are granted.")]


async def check_events(settings: Settings) -> list[Check]:
    """Asks for a socket's address but does not open it, so a running bot loses no event."""
    if not settings.slack_app_token:
        address = f"{settings.public_url or 'https://YOUR-HOST'}/slack/events"
        detail = f"Events come over HTTP. Only Slack can test the signing secret, by calling {address}."
        return [Check("slack events", "skipped", detail)]
    async with _connected(settings.slack_app_token, settings) as slack:
        try:
            socket = URL((await slack.read("apps.connections.open"))["url"])
        except SlackError as error:
            fix = (
                "Set SLACK_APP_TOKEN to a token with the connections:write scope, "
                "from Basic Information > App-Level Tokens."
            )
            return [_refused("slack events", error, fix)]
        host = socket.origin().with_scheme(socket.scheme.replace("ws", "http"))
        try:
            (await slack.http.head(host)).release()  # any answer shows that the way there is open
        except (aiohttp.ClientError, TimeoutError) as error:
            detail = f"Slack's socket at {host.host} cannot be reached."
            return [Check("slack events", "failed", detail, diagnose(error) or BLOCKED)]
    return [Check("slack events", "ok", "Socket Mode accepts the app-level token.")]


async def check_channel(settings: Settings, channel: str, policy: Policy) -> Check:
    name, invite = f"slack channel {channel}", "Type /invite @sayso in the channel."
    async with _connected(settings.slack_bot_token, settings) as slack:
        try:
            info = (await slack.read("conversations.info", channel=channel))["channel"]
        except SlackError as error:
            return _refused(name, error, f"Check the id. A private channel is hidden from the bot: {invite}")
    label = f"#{info.get('name', channel)}"
    if info.get("is_archived"):
        return Check(name, "failed", f"{label} is archived.", "Name another channel in sayso.toml.")
    if info.get("is_member") is False:
        return Check(name, "failed", f"The bot is not in {label}.", invite)
    if info.get("is_ext_shared") and not policy.slack.allow_external_channels:
        fix = "Use an internal channel, or set allow_external_channels = true under [slack]."
        return Check(name, "failed", f"{label} is shared with another organisation.", fix)
    return Check(name, "ok", f"The bot is in {label}.")


async def check_names(settings: Settings, policy: Policy) -> list[Check]:
    """Every channel, approver, group, auditor and owner of a trigger that the policy names."""
    channels = dict.fromkeys(
        filter(
            None,
            [*policy.channels, policy.slack.audit_channel, *(t.channel for t in policy.triggers.values())],
        )
    )
    checks = [await check_channel(settings, channel, policy) for channel in channels]
    approvers = [each for repo in policy.repos.values() for each in repo.approvers or ()]
    async with _connected(settings.slack_bot_token, settings) as slack:
        for member in dict.fromkeys([*approvers, *policy.slack.auditors]):
            checks.append(await _check_member(slack, member))
        for name, trigger in policy.triggers.items():
            checks.append(await _check_owner(slack, name, trigger.owner))
    return checks


async def _check_owner(slack: Slack, trigger: str, owner: str) -> Check:
    name, fix = f"owner of {trigger}", f"Give triggers.{trigger}.owner the id of a member of the workspace."
    try:
        user = (await slack.read("users.info", user=owner))["user"]
    except SlackError as error:
        return _refused(name, error, fix)
    if any(user.get(flag) for flag in ("deleted", "is_bot", "is_stranger")):
        return Check(name, "failed", f"{owner} is a bot, an outsider or deactivated.", fix)
    return Check(name, "ok", f"{user.get('real_name') or user.get('name') or owner} is a member.")


async def _check_member(slack: Slack, member: str) -> Check:
    name, fix = f"slack member {member}", "Correct the id in sayso.toml. User groups need a paid plan."
    try:
        if member.startswith("S"):
            count = len((await slack.read("usergroups.users.list", usergroup=member))["users"])
            if not count:
                return Check(name, "failed", "The user group is empty.", "Add people to it in Slack.")
            return Check(name, "ok", f"A user group of {count}.")
        user = (await slack.read("users.info", user=member))["user"]
    except SlackError as error:
        return _refused(name, error, fix)
    label = user.get("real_name") or user.get("name") or member
    if any(user.get(flag) for flag in ("deleted", "is_bot", "is_restricted", "is_stranger")):
        detail = f"{label} is a guest, a bot, an outsider or deactivated, and so cannot approve."
        return Check(name, "failed", detail, "List a full member of the workspace in sayso.toml.")
    return Check(name, "ok", f"{label} is a full member.")
