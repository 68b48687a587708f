"""Mentions whose whole text is a command."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from bot.config import Settings
from bot.gate import Gate
from bot.inbox.environment import EnvironmentCommands
from bot.inbox.item import Handling
from bot.inbox.linking import Linking
from bot.inbox.receipts import ReceiptLists
from bot.inbox.status import status
from bot.inbox.stopping import Stopping
from bot.inbox.unshare import unshare
from bot.inbox.watching import Watching
from bot.runs.queue import RunQueue
from bot.store.tables import User
from bot.tools.share import require_sharing

Command = Callable[[Handling], Awaitable[None]]

HELP = """\
*Mention me with a task*, and I will work on it in a sandbox. Paste a link to an issue, a pull request \
or a branch, or name a repository (`owner/name`) and `base:BRANCH`; otherwise I use the channel's. \
Attach files if they help. \
I ask on a card before I write to GitHub or run a command that could destroy work.

*Commands*
• `status` what is happening in this thread
• `stop` end the current run, and anything left running in the background
• `receipts` what was decided and changed in this thread
• `share` and `unshare` a link to a copy of this conversation
• `watch` and `unwatch` follow this thread's pull request, and start on failed checks and reviews
• `restart` the sandbox, keeping its files
• `forget environment` withdraw the repository's approved set-up, and its cache
• `link` connect your GitHub account
• `auto push on` or `off`, and `auto pr on` or `off`: publish your own work without a card, where allowed"""
PREFERENCES_OFF = (
    "Standing preferences are off here. An operator can allow them with `standing_preferences = true` "
    "under [policy] in sayso.toml."
)


@dataclass(frozen=True)
class Commands:
    queue: RunQueue
    gate: Gate
    linking: Linking
    stopping: Stopping
    watching: Watching
    environments: EnvironmentCommands
    receipts: ReceiptLists
    settings: Settings

    def match(self, text: str) -> Command | None:
        words = " ".join(re.sub(r"[.,:!?`*_]|\bplease\b", " ", text.lower()).split())
        if not words and "please" in text.lower():  # alone, it is an answer to something in the thread
            return None
        if preference := re.fullmatch(r"auto[ -]?(push|pr)(?: (on|off))?", words):
            if not preference[2]:
                return partial(self._show_preference, preference[1])
            return partial(self._prefer, preference[1], preference[2] == "on")
        if resume := re.fullmatch(r"(?i)\W*resume trigger\W+([\w. -]+?)\W*", text):
            return partial(self.watching.resume_trigger, resume[1])
        commands: dict[str, Command] = {
            "": self._help,
            "help": self._help,
            "status": status,
            **dict.fromkeys(("stop", "stop it", "stop now", "cancel"), self.stopping.command),
            "receipts": self.receipts.of_thread,
            "share": self._share,
            "unshare": partial(unshare, self.gate),
            **dict.fromkeys(("restart", "restart sandbox", "restart the sandbox"), self.environments.restart),
            **dict.fromkeys(("forget environment", "forget the environment"), self.environments.forget),
            "link": self.linking.start,
            "watch": self.watching.watch,
            "unwatch": self.watching.unwatch,
        }
        return commands.get(words)

    async def _help(self, handling: Handling) -> None:
        await handling.answer(HELP)

    async def _share(self, handling: Handling) -> None:
        require_sharing(handling.policy.current, self.settings.public_url)
        async with handling.finish() as change:
            await self.queue.add(change, handling.item.user, "share")

    async def _show_preference(self, what: str, handling: Handling) -> None:
        if not handling.policy.current.standing_preferences:
            await handling.answer(PREFERENCES_OFF)
            return
        async with handling.claim.read() as session:
            user = await session.get(User, handling.item.user)
        on = user and (user.auto_push if what == "push" else user.auto_pr)
        now, other = ("on", "off") if on else ("off", "on")
        await handling.answer(
            f"`auto {what}` is {now} for <@{handling.item.user}>. To change that, say `auto {what} {other}`."
        )

    async def _prefer(self, what: str, on: bool, handling: Handling) -> None:
        if on and not handling.policy.current.standing_preferences:
            await handling.answer(PREFERENCES_OFF)
            return
        async with handling.finish() as change:
            user = await change.session.get(User, handling.item.user) or User(id=handling.item.user)
            change.session.add(user)
            if what == "push":
                user.auto_push, act = on, "commit and push your changes"
            else:
                user.auto_pr, act = on, "open a pull request for your pushed branch"
            effect = (
                f"After a successful run of yours I will {act} without a card, where you could have "
                "approved that alone. Sensitive paths still need a click."
                if on
                else f"I will ask before I {act}."
            )
            handling.outbox.say(
                change, f"`auto {what}` is {'on' if on else 'off'} for <@{user.id}>. {effect}", "reply"
            )
