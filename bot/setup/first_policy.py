"""The commented `sayso.toml` that `sayso init` writes."""

import json
from collections.abc import Iterable, Mapping, Sequence

from bot.setup.toolchains import Toolchain

_WATCH = "watch = true                      # start on failed checks, reviews and conflicts, and ask as usual"
_TEMPLATE = """\
# Sayso's policy. It is reloaded when it changes. docs/configuration.md lists every setting.

[policy]
preset = "balanced"           # or "strict": only a small read-only set of commands runs unasked
approval_ttl = "24h"          # how long a card waits
standing_preferences = false  # may people turn on `auto push` and `auto pr`?

[limits]
max_steps = 100               # model calls in a run
max_cost_usd = 5.0            # for each run
# daily_cost_usd = 25.0       # for each person

[network]
# Hosts that commands may reach without a card. An allowed host can also receive data.
allow = []{hosts}

[sandbox]
# Folders of this machine that the sandbox sees read-only, besides /usr. Never secrets.
mounts = {mounts}
env = {env}

[agent]
# skills = ["screenshot"]     # it needs Chromium in the sandbox; add "xlsx" for spreadsheets

[users]
# Slack member id = GitHub login. People can also say `@sayso link`, if the App's device flow is on.
{users}

# The repository of a channel's threads, unless the first mention names another.
{channel}

{repo}
# approvers = ["U0456", "S0789"]  # people and user groups; absent: the requester; []: nobody
# second_person = true            # nobody who instructed the work may approve it
# sensitive_paths = ["infra/**"]  # always need a fresh click, as CI workflows do
# setup = "make deps"             # absent: Sayso detects it, and asks once on a card
# setup_inputs = ["uv.lock"]      # its result is cached until these files change
# setup_network = ["@python"]     # reachable during setup only
"""


def first_policy(channel: str, repo: str, users: Mapping[str, str], toolchains: Sequence[Toolchain]) -> str:
    """Any of the arguments may be empty, which leaves an example in a comment."""
    hosts = _list(each.hosts for each in toolchains)
    folders = dict.fromkeys(str(each.bin) for each in toolchains if each.bin)
    return _TEMPLATE.format(
        hosts=f"  # for the toolchains found here: {hosts}" if toolchains else "",
        mounts=_list(str(each.mount) for each in toolchains if each.mount),
        env=f"{{ PATH = {_string(':'.join([*folders, '$PATH']))} }}" if folders else "{}",
        users="\n".join(f"{user} = {_string(login)}" for user, login in users.items()) or '# U0123 = "login"',
        channel=f"[channels.{channel}]\nrepo = {_string(repo)}"
        if channel and repo
        else '# [channels.C0123]\n# repo = "owner/name"',
        repo=f"[repos.{_string(repo)}]\n{_WATCH}" if repo else f'# [repos."owner/name"]\n# {_WATCH}',
    )


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # JSON's strings are also TOML's


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(map(_string, dict.fromkeys(items)))}]"
