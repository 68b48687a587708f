"""The operator's two inputs: settings from the environment, and the policy in `sayso.toml`."""

from bot.config.policy import Policy, RepoPolicy
from bot.config.policy_file import PolicyFile, load_policy, parse_policy
from bot.config.servers import McpServer, Registry
from bot.config.settings import Settings, load_for_network, load_settings
from bot.config.triggers import Trigger
from bot.config.values import parse_duration, parse_repo

__all__ = [
    "McpServer",
    "Policy",
    "PolicyFile",
    "Registry",
    "RepoPolicy",
    "Settings",
    "Trigger",
    "load_for_network",
    "load_policy",
    "load_settings",
    "parse_duration",
    "parse_policy",
    "parse_repo",
]
