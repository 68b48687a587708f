"""Programs that run commands in another session: terminal multiplexers, `su`, and `ssh` or `socat` inside."""

import re

from policies.effects import COMPUTED
from policies.programs import Program
from policies.shell import files, generic, hosts
from policies.shell.context import Call, Context
from policies.shell.options import split
from policies.shell.words import unescape

_TMUX_STARTS = re.compile(r"new(-session|-window|w)?|split(-window|w)|respawn-(pane|window)")
_TMUX_ARRANGES = re.compile(
    r"(kill|select|resize|rename|list|show|has|swap|clear|next|previous|last|attach|detach)(-[a-z]+)?"
    r"|ls|capture-pane|capturep|display(-message)?|start-server|wait-for"
)
_KEY = re.compile(r"[CM]-.|Escape|Tab|BSpace|Up|Down|Left|Right|Home|End|Page(Up|Down)|F\d+")
_SOCAT_INSIDE = re.compile(
    r"-|stdio|stdin|stdout|pty|(unix|abstract)[\w-]*:.*|(tcp|udp)[46]?-l(isten)?:\d+", re.I
)


def _tmux(context: Context, call: Call, program: Program) -> str:
    if not context.private or "#(" in " ".join(call.args):
        return generic.judge(context, call, program)
    context.add("runs-code", "tmux")
    commands: list[list[str]] = [[]]
    for word in split(program, call.args, stop=True).rest:
        commands.append([]) if word == ";" else commands[-1].append(word)
    for name, *words in filter(None, commands):
        arguments = split(program, words, stop=True)
        if _TMUX_STARTS.fullmatch(name):
            with context.subshell():
                for folder in arguments.get("-c"):
                    files.change_directory(context, folder)
                if len(arguments.rest) > 1:
                    context.run(arguments.rest)
                else:
                    context.child_script("".join(arguments.rest))
        elif name in ("send-keys", "send"):
            keys = {"Enter": "\n", "C-m": "\n", "C-j": "\n", "Space": " "}
            typed = [keys.get(word, "" if _KEY.fullmatch(word) else word) for word in arguments.rest]
            context.child_script("".join(typed))
        elif not _TMUX_ARRANGES.fullmatch(name):
            context.add("hidden-command", call)
    return COMPUTED


def _screen(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args, stop=True)
    if not context.private or not arguments.rest:
        return generic.judge(context, call, program)
    context.add("runs-code", "screen")
    name, *words = arguments.rest
    if not arguments.has("-X"):
        context.run(arguments.rest)
    elif name == "stuff":
        context.child_script(unescape("".join(words)).replace("^M", "\n").replace("\r", "\n"))
    elif name == "hardcopy":
        files.write(context, words[-1] if words else "hardcopy.0")
    elif name not in ("quit", "kill"):
        context.add("hidden-command", call)
    return COMPUTED


def _other_user(context: Context, call: Call, program: Program) -> str:
    """With no command, these start a shell that reads its input."""
    arguments = split(program, call.args)
    if call.stdin and not arguments.rest and not arguments.get("-c --command"):
        context.child_script(call.stdin)
    return generic.judge(context, call, program)


def _ssh(context: Context, call: Call, program: Program) -> str:
    before = split(program, call.args, stop=True)
    after = split(program, before.rest[1:], stop=True)
    settings = " ".join(before.get("-o") + after.get("-o"))
    leads_on = re.search(r"proxy|command|hostname|forward", settings, re.I) or any(
        part.has("-L -R -D -J -W -F") for part in (before, after)
    )
    port = "".join((before.get("-p") + after.get("-p"))[-1:]) or "22"
    if leads_on or not before.rest or not hosts.is_own(context, f"{before.rest[0]}:{port}"):
        return generic.judge(context, call, program)
    context.add("runs-code", "ssh")
    with context.subshell():
        files.change_directory(context, "~")
        context.child_script(" ".join(after.rest) or call.stdin)
    return COMPUTED


def _socat(context: Context, call: Call, program: Program) -> str:
    ends = [word.partition(",")[0] for word in split(program, call.args).operands]
    outward = [re.sub(r"(?i)^(tcp|udp)[46]?(-connect)?:", "", end) for end in ends]
    if not context.private or not all(
        _SOCAT_INSIDE.fullmatch(end) or hosts.is_own(context, end) for end in outward
    ):
        return generic.judge(context, call, program)
    context.add("runs-code", "socat")
    return COMPUTED


def _expect(context: Context, call: Call, program: Program) -> str:
    """A script in a file is ordinary work. Inline, it types commands that cannot be followed."""
    arguments = split(program, call.args, stop=True)
    script = next(iter((*arguments.get("-f"), *arguments.rest)), "-")
    just_written = any(place in context.written for place in files.resolve(context, script))
    if (
        not context.private
        or arguments.has("-c")
        or script == "-"
        or script.startswith("/dev/")
        or just_written
    ):
        return generic.judge(context, call, program)
    context.add("runs-code", script)
    files.read(context, script)
    return COMPUTED


HANDLERS = (
    ("tmux", _tmux),
    ("screen", _screen),
    ("sudo doas su", _other_user),
    ("ssh", _ssh),
    ("socat", _socat),
    ("expect", _expect),
)
