"""From a call and the rules to a verdict."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from policies import grants
from policies.effects import Effect
from policies.network import uncovered
from policies.rules import Rules
from policies.secrets import mask
from policies.shell import MAX_DEPTH, MAX_LENGTH, Walker, files, python_code
from policies.shell.context import TooLarge
from policies.verdicts import Allow, Ask, Reason, Refuse, Verdict

MAX_REASONS = 8
_FILE_TOOLS = ("read", "write", "edit", "glob", "grep", "attach")


def decide_command(command: str, *, workspace: str, rules: Rules, tmpdir: str = "/tmp") -> Verdict:
    """The verdict on a line of bash that starts in `workspace`, an absolute path in the sandbox."""
    return decide_tool("bash", {"command": command}, workspace=workspace, rules=rules, tmpdir=tmpdir)


def decide_tool(
    name: str, arguments: Mapping[str, Any], *, workspace: str, rules: Rules, tmpdir: str = "/tmp"
) -> Verdict:
    walker = Walker(posixpath.join("/", workspace), tmpdir, rules)
    walker.allowed = walker.apply([rule for rule in rules.rules if rule.matches_tool(name)])
    exact = grants.exact(name, arguments, walker.workspace)
    if name == "bash":
        _code(walker, "command", arguments, walker.script)
    elif name == "python":
        _code(walker, "code", arguments, lambda code: python_code.judge(walker, code))
    elif name in _FILE_TOOLS:
        _file_tool(walker, name, arguments)
        # Both presets let the file tools change the workspace.
        effects = [found for found in walker.effects if found.weight != "work"]
        if name == "attach":  # leave to read a file is not leave to post it
            effects = [replace(found, grants=()) for found in effects]
        return _weigh(effects, rules, exact)
    elif name != "use_skill":
        walker.add("unknown-tool", name)
    return _weigh(walker.effects, rules, exact)


def decide_mcp(server: str, tool: str, rules: Rules) -> Verdict:
    """Operators' `tool` rules name an MCP tool as "server/tool"."""
    name = f"{server}/{tool}"
    walker = Walker("/", "/tmp", rules)
    allowed = walker.apply([rule for rule in rules.rules if rule.matches_tool(name)])
    if not allowed and not any(fnmatchcase(name, pattern) for pattern in rules.mcp_allow):
        walker.add("mcp-tool", name)
    return _weigh(walker.effects, rules, f"call {name}")


def _code(walker: Walker, key: str, arguments: Mapping[str, Any], judge: Callable[[str], object]) -> None:
    text = arguments.get(key)
    if not isinstance(text, str):
        walker.add("bad-arguments", f"{key} must be text")
    elif len(text) > MAX_LENGTH:
        walker.add("too-large", f"is longer than {MAX_LENGTH:,} characters")
    else:
        try:
            judge(text)
        except TooLarge as limit:
            walker.add("too-large", limit)
        except (RecursionError, MemoryError):  # Python's own parser raises either for deep nesting
            walker.add("too-large", f"is nested more than {MAX_DEPTH} levels deep")


def _file_tool(walker: Walker, name: str, arguments: Mapping[str, Any]) -> None:
    path = arguments.get("path")
    if name in ("glob", "grep"):
        path = path or "."
    if not isinstance(path, str):
        walker.add("bad-arguments", "path must be text")
    elif name in ("write", "edit"):
        files.write(walker, path)
    elif name == "glob":
        files.see(walker, posixpath.join(path, str(arguments.get("pattern", ""))))
    else:
        files.read(walker, path)
        if name == "grep" and arguments.get("include"):
            files.read(walker, posixpath.join(path, str(arguments["include"])))
        if name == "attach" and not all(
            files.is_local(walker, place) for place in files.resolve(walker, path)
        ):
            walker.add("outside-workspace", path)


def _weigh(effects: Iterable[Effect], rules: Rules, exact: str) -> Verdict:
    found = list(effects)
    if refusals := [each for each in found if each.weight == "refuse"]:
        return Refuse(_reasons(refusals))
    hosts: dict[str, None] = {}
    asks = []
    for each in found:
        missing = uncovered(rules.network_allow, each.hosts) if each.hosts else ()
        hosts.update(dict.fromkeys(missing))
        covered = each.hosts_known and not missing and rules.preset == "balanced"
        if each.weight == "ask" or (each.weight == "network" and not covered):
            asks.append(each)
    if rules.preset == "strict":
        asks += [each for each in found if each.weight == "work"]
    if not asks:
        return Allow()
    remembered = [grant for each in asks for grant in _grants(each, rules, exact)]
    return Ask(_reasons(asks), tuple(hosts), tuple(dict.fromkeys([*remembered, *map(grants.reach, hosts)])))


def _grants(effect: Effect, rules: Rules, exact: str) -> tuple[str, ...]:
    """Besides its hosts, which are remembered for every effect."""
    if rules.preset == "strict":
        return (exact,)
    if effect.weight == "network" and effect.hosts_known:
        return ()
    return effect.grants or (exact,)


def _reasons(effects: list[Effect]) -> tuple[Reason, ...]:
    """The first of each rule comes first, so that many of one kind cannot crowd out another."""
    firsts = {each.rule: each for each in reversed(effects)}
    ordered = sorted(effects, key=lambda each: firsts[each.rule] is not each)
    reasons = dict.fromkeys(Reason(each.rule, each.sentence) for each in ordered)
    return tuple(
        Reason(each.rule, mask(each.sentence)) for each in list(reasons)[: max(MAX_REASONS, len(firsts))]
    )
