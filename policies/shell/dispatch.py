"""Finds out which program a command names, and hands it to its data or to the code that knows it."""

import posixpath
import re
from collections.abc import Callable, Sequence
from types import MappingProxyType

from policies.effects import COMPUTED, is_literal
from policies.programs import Program
from policies.shell import (
    builtins,
    file_tools,
    files,
    finders,
    generic,
    git,
    interpreters,
    sessions,
    system_tools,
    text_tools,
    widening,
)
from policies.shell.context import Call, Context
from policies.shell.knowledge import built_in, usual_name

Handler = Callable[[Context, Call, Program], str]

# Programs whose arguments are a language of their own, which data cannot describe.
_HANDLERS: MappingProxyType[str, Handler] = MappingProxyType(
    {
        name: handler
        for module in (builtins, file_tools, finders, git, interpreters, sessions, system_tools, text_tools)
        for names, handler in module.HANDLERS
        for name in names.split()
    }
)
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin")
_TESTS = re.compile(r"(^|/)tests?/[^/]+$|/test[^/]*$|/\*_test[^/]*$")


def is_known(context: Context, name: str) -> bool:
    return name in context.rules.programs or built_in(usual_name(name, {})) is not None


def judge(context: Context, words: Sequence[str], stdin: str) -> str:
    outer = context.allowed
    context.allowed = context.apply([rule for rule in context.rules.rules if rule.matches_command(words)])
    output = _judge(context, words[0], tuple(words[1:]), stdin)
    context.allowed = outer
    return output


def _judge(context: Context, path: str, args: tuple[str, ...], stdin: str) -> str:
    folder, name = posixpath.split(path)
    is_pattern = files.has_wildcard(name) and name not in ("[", "[[") and not _names_tests(context, path)
    if not is_literal(name) or COMPUTED in path or is_pattern:
        context.add("hidden-command", " ".join((path, *args[:20])))
        return COMPUTED
    usual = usual_name(name, context.rules.programs)
    if usual != name:
        context.apply([rule for rule in context.rules.rules if rule.matches_command((usual, *args))])
    call = Call(usual, args, stdin)
    own = context.rules.programs.get(usual)
    program = own or built_in(usual)
    if folder and folder not in _SYSTEM_FOLDERS:
        places = files.resolve(context, path)
        local = all(files.is_local(context, place) or files.in_home(context, place) for place in places)
        # `./bin/test` is the project's own script, but `.venv/bin/pip` is pip.
        if program is None and local:
            interpreters.script_file(context, Call(path, args, stdin), path, is_shell=None)
            return COMPUTED
        context.add("runs-code", path)
    if program is None:
        widening.unknown_program(context, call, path)
        generic.use(context, call, [("read", word) for word in args], "unknown")
        return COMPUTED
    # An operator's subcommands add to a known program; they do not hide the rest of it.
    if own and own.subcommands and not (args and args[0] in own.subcommands) and (known := built_in(usual)):
        own, program = None, known
    if generic.only_describes_itself(call, program):
        return COMPUTED
    if own is None and usual in _HANDLERS:
        return _HANDLERS[usual](context, call, program)
    return generic.judge(context, call, program)


def _names_tests(context: Context, path: str) -> bool:
    """As in `for t in tests/*.sh; do $t; done`: whichever file it matches is the project's own."""
    places = files.resolve(context, path)
    return bool(_TESTS.search(path)) and all(files.is_local(context, place) for place in places)
