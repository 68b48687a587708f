"""`publish`: commit, push and pull request. Describing them is kept apart from performing them."""

from bot.tools.publish.tool import Publish

__all__ = ["Publish"]
