"""A thread's events are handled in order, also while one waits for a service. Only a halt may overtake."""

from collections.abc import Callable, Iterator, Sequence

from bot.store.tables import InboxItem

HALTING_BUTTONS = ("stop", "deny", "revoke")


def not_held_up(items: Sequence[InboxItem], is_stop: Callable[[InboxItem], bool]) -> Iterator[InboxItem]:
    """In the order of their arrival. `is_stop` tells the `stop` command from other requests."""
    behind_one_that_waits = False
    for item in sorted(items, key=lambda item: item.id):
        may_overtake = item.kind == "link" or item.body.get("button") in HALTING_BUTTONS
        if not behind_one_that_waits or may_overtake or (item.kind == "mention" and is_stop(item)):
            yield item
        behind_one_that_waits |= item.waiting_since is not None
