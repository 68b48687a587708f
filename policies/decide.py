"""From a call and the rules to a verdict."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from policies.paths import is_secret_file
from policies.rules import Rules
from policies.verdicts import Allow, Ask, Reason, Verdict


def decide_command(command: str, *, workspace: str, rules: Rules, tmpdir: str = "/tmp") -> Verdict:
    return Ask((Reason("unknown-program", "Runs a program that Sayso does not know."),))


def decide_tool(
    name: str, arguments: Mapping[str, Any], *, workspace: str, rules: Rules, tmpdir: str = "/tmp"
) -> Verdict:
    if name not in ("read", "write", "edit", "glob", "grep", "use_skill", "attach"):
        return decide_command(str(arguments.get("command")), workspace=workspace, rules=rules, tmpdir=tmpdir)
    if is_secret_file(str(arguments.get("path", "."))):
        return Ask((Reason("secret-file", "Uses a file that may hold secrets."),))
    return Allow()


def decide_mcp(server: str, tool: str, rules: Rules) -> Verdict:
    if any(fnmatchcase(f"{server}/{tool}", pattern) for pattern in rules.mcp_allow):
        return Allow()
    return Ask((Reason("mcp-tool", f"Calls {tool} on the MCP server {server}."),))
