"""The long-lived collaborators that handlers share. `bot.app` builds them."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.access import Access
from bot.config import PolicyFile, Settings
from bot.gate import Approvals, Gate, Journal
from bot.slack.api import Slack
from bot.slack.outbox import Outbox
from bot.slack.progress import ProgressUpdates
from bot.store import Database
from bot.store.threads import Threads
from bot.telemetry import Telemetry
from github_ops import GitHubApp, Reads


@dataclass(frozen=True)
class Services:
    settings: Settings
    policy: PolicyFile
    telemetry: Telemetry
    mask: Callable[[str], str]
    database: Database
    threads: Threads
    slack: Slack
    outbox: Outbox
    progress: ProgressUpdates
    github: GitHubApp
    reads: Reads
    access: Access
    journal: Journal
    approvals: Approvals
    gate: Gate
