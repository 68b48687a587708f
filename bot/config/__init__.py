"""The operator's two inputs: settings from the environment, and the policy in `sayso.toml`."""

from bot.config.policy import McpServer, Policy, RepoPolicy
from bot.config.policy_file import PolicyFile, load_policy, parse_policy
from bot.config.settings import Settings, load_for_network, load_settings
from bot.config.values import parse_duration, parse_repo

__all__ = [
    "McpServer",
    "Policy",
    "PolicyFile",
    "RepoPolicy",
    "Settings",
    "load_for_network",
    "load_policy",
    "load_settings",
    "parse_duration",
    "parse_policy",
    "parse_repo",
]
