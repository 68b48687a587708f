"""Allow, ask or refuse, and who may approve. Pure: no I/O and no clock."""

from policies.actions import Action, as_json, digest, from_json
from policies.approvers import (
    ApprovalRule,
    Candidates,
    Person,
    candidates,
    is_approved,
    may_approve,
    may_deny,
)
from policies.decide import decide_command, decide_mcp, decide_tool
from policies.network import expand_hosts, host_matches, parse_host
from policies.paths import is_secret_file, sensitive
from policies.programs import Program
from policies.rules import OperatorRule, Preset, Rules
from policies.secrets import Finding, find, mask, mask_environment, mask_whole
from policies.verdicts import Allow, Ask, Reason, Refuse, Verdict

__all__ = [
    "Action",
    "Allow",
    "ApprovalRule",
    "Ask",
    "Candidates",
    "Finding",
    "OperatorRule",
    "Person",
    "Preset",
    "Program",
    "Reason",
    "Refuse",
    "Rules",
    "Verdict",
    "as_json",
    "candidates",
    "decide_command",
    "decide_mcp",
    "decide_tool",
    "digest",
    "expand_hosts",
    "find",
    "from_json",
    "host_matches",
    "is_approved",
    "is_secret_file",
    "mask",
    "mask_environment",
    "mask_whole",
    "may_approve",
    "may_deny",
    "parse_host",
    "sensitive",
]
