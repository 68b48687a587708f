"""The one message that a thread keeps up to date about the pull request that it watches."""

from collections.abc import Sequence

from bot.chat.messages import Message
from bot.store.tables import Watch


def watch_key(watch: Watch) -> str:
    return f"watch:{watch.url}"


def watch_message(watch: Watch, lines: Sequence[str]) -> Message:
    """`lines` are mrkdwn."""
    link = f"<{watch.url}|pull request #{watch.number}>"
    if watch.ended_at:
        return Message("watch", "\n".join([f"I am no longer watching {link}.", *lines]))
    promise = (
        f"For <@{watch.owner}>, I start on a failed check, a request for changes or a conflict, and ask "
        "before I publish. `unwatch` ends this."
    )
    return Message("watch", "\n".join([f":eyes: Watching {link}", *lines]), (promise,))
