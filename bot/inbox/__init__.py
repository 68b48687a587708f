"""The quick side of a thread: requests, commands and clicks, which never wait for a run."""

from bot.inbox.inbox import Inbox

__all__ = ["Inbox"]
