"""A strict stand-in for GitHub: REST, git over HTTP, and the device and manifest flows."""

from bot.demo.standins.github.app import Token, new_private_key
from bot.demo.standins.github.git import Entry, GitFailed
from bot.demo.standins.github.records import CheckRun, Comment, Issue, Pull, Review, Status, Write
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.standin import GitHubStandin

__all__ = [
    "CheckRun",
    "Comment",
    "Entry",
    "GitFailed",
    "GitHubStandin",
    "Issue",
    "Pull",
    "Repository",
    "Review",
    "Status",
    "Token",
    "Write",
    "new_private_key",
]
