"""The commands `watch`, `unwatch` and `resume trigger NAME`."""

from dataclasses import dataclass

from bot.chat.access import Access
from bot.chat.markup import escape, inline_code
from bot.chat.watching import watch_key, watch_message
from bot.inbox.item import Handling
from bot.store import triggers, watches
from bot.store.tables import Watch
from github_ops import Reads


@dataclass(frozen=True)
class Watching:
    access: Access
    reads: Reads

    async def watch(self, handling: Handling) -> None:
        """Its runs use the access and the budget of whoever said it last."""
        thread, user, pull = handling.claim.thread, handling.item.user, None
        if thread.repo and thread.lineage:
            await self.access.require(user, thread.repo, "write")
            pull = await self.reads.find_pull_request(thread.repo, thread.lineage["branch"])
        if pull is None or pull.state != "open":
            await handling.answer(
                "This thread has no open pull request to watch. Ask me to publish one first."
            )
            return
        async with handling.finish() as change:
            await watches.start(change, user, pull.number, pull.url)
            handling.outbox.say(
                change, f"I will watch <{pull.url}|pull request #{pull.number}> for <@{user}>.", "reply"
            )

    async def unwatch(self, handling: Handling) -> None:
        """Anyone in the thread may: it only makes the bot do less."""
        async with handling.finish() as change:
            watch = await change.session.get(Watch, change.thread.id)
            if watch is None or watch.ended_at:
                handling.outbox.say(change, "I am not watching a pull request in this thread.", "reply")
                return
            watches.end(watch)
            await handling.outbox.put(
                change, watch_key(watch), watch_message(watch, [f"<@{handling.item.user}> said `unwatch`."])
            )
            handling.outbox.say(change, f"I have stopped watching <{watch.url}|#{watch.number}>.", "reply")

    async def resume_trigger(self, typed: str, handling: Handling) -> None:
        defined = handling.policy.current.triggers
        name = next((name for name in defined if name.lower() == typed.lower()), None)
        if name is None:
            await handling.answer(
                f"sayso.toml has no trigger named {inline_code(typed)}. App Home lists yours."
            )
        elif (owner := defined[name].owner) != handling.item.user:
            await handling.answer(
                f"Only its owner, <@{owner}>, can resume {escape(name)}: it runs with their access."
            )
        else:
            async with handling.finish() as change:
                triggers.resume(await triggers.lock(change.session, name, defined[name].digest))
                handling.outbox.say(change, f"The trigger {inline_code(name)} is active.", "reply")
