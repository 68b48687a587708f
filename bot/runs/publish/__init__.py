"""`publish`: commit, push and pull request. Describing them is kept apart from performing them."""

from bot.runs.publish.draft import Wording
from bot.runs.publish.publishing import Publishing, publish_by_preference

__all__ = ["Publishing", "Wording", "publish_by_preference"]
