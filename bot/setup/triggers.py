"""`doctor`'s list of the triggers, and of the pull requests that are being watched."""

from bot.config import Policy, Settings
from bot.config.triggers import Trigger
from bot.setup.checks import Check
from bot.store import Database, database_url, triggers, watches
from bot.store.migrations import is_current

LISTED = 20
SUBSCRIBE = (
    "It needs the bot event message.channels (message.groups for a private channel), under Event "
    "Subscriptions in the Slack app. Sayso cannot check that, and needs neither event for anything else."
)


async def check_triggers(settings: Settings, policy: Policy) -> list[Check]:
    database, paused, watched = Database(database_url(settings.home, settings.database_url)), {}, []
    try:
        if await is_current(database):
            async with database.read() as session:
                paused, watched = await triggers.pauses(session), await watches.live(session, LISTED + 1)
    finally:
        await database.close()
    checks = [_check(name, trigger, paused.get(name, "")) for name, trigger in policy.triggers.items()]
    if names := [f"{thread.repo}#{watch.number}" for watch, thread in watched]:
        more = ", and more" if len(names) > LISTED else ""
        checks.append(Check("watching", "ok", f"{', '.join(names[:LISTED])}{more}."))
    return checks


def _check(name: str, trigger: Trigger, paused_because: str) -> Check:
    if paused_because:
        fix = f"Mend that. Then its owner says `resume trigger {name}`, or you change it in sayso.toml."
        return Check(f"trigger {name}", "warning", f"It is paused, because {paused_because}.", fix)
    detail = f"It runs {trigger.cause} in {trigger.channel}, for {trigger.owner}."
    return Check(f"trigger {name}", "ok", f"{detail} {SUBSCRIBE}" if trigger.from_bot else detail)
