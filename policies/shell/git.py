"""The git subcommands whose danger lies in their operands. The rest are described by data."""

import posixpath
import re

from policies import grants
from policies.effects import COMPUTED, is_literal
from policies.programs import Program
from policies.shell import files, generic, widening
from policies.shell.context import Call, Context
from policies.shell.options import Arguments, split

_HARMLESS_SETTING = re.compile(
    r"(user|color|advice|log|status|grep|format|column|init|i18n)\.(?!templatedir).*|safe\.directory"
    r"|core\.(quotepath|autocrlf|filemode|abbrev|whitespace|safecrlf)|(commit|tag)\.gpgsign|gc\.auto"
    r"|diff\.(noprefix|renames|algorithm|context|renamelimit)|merge\.(conflictstyle|ff)|rebase\.auto\w+"
)
_COMMAND_SETTING = re.compile(r"core\.(pager|editor)|pager\..*|sequence\.editor")


def _git(context: Context, call: Call, program: Program) -> str:
    common = split(program, call.args, stop=True)
    if not common.rest:
        return COMPUTED
    name, *words = common.rest
    subcommand = program.subcommands.get(name)
    with context.subshell():
        for folder in common.get("-C --work-tree"):
            files.change_directory(context, folder)
        for setting in common.get("-c --config-env"):
            _setting(context, setting)
        if common.get("--exec-path"):
            context.add("hidden-command", call)
        if subcommand is None:
            widening.unknown_program(context, Call("git", tuple(words)), f"git {name}")
            return COMPUTED
        if words in (["--help"], ["-h"]):
            return COMPUTED
        arguments = split(subcommand, words)
        source = next(iter(arguments.operands), "origin")
        fetches = name in ("fetch", "pull", "ls-remote")
        if fetches and source == "origin" and context.directories == (context.workspace,):
            context.add("use-sync", f"git {name}")
        if (fetches or name == "clone") and source.startswith((".", "/", "file://")):
            subcommand = subcommand.model_copy(update={"effect": "work"})
        output = generic.judge(context, Call("git", tuple(words), call.stdin), subcommand, f"git {name}")
        if generic.effect_of(subcommand, arguments) == "work" and not arguments.rest:
            files.write(context, ".")
        _operands(context, call, name, arguments, words)
    if name == "rev-parse" and "--show-toplevel" in words:
        return context.workspace
    if name == "rev-parse" and re.search(r"--git-(dir|path|common-dir)", " ".join(words)):
        return context.workspace + "/.git"
    return "./**/*" if "--name-only" in words or (name == "grep" and "-l" in words) else output


def _setting(context: Context, setting: str) -> None:
    key, _, value = setting.partition("=")
    if _COMMAND_SETTING.fullmatch(key.lower()):
        if value not in ("", "false", "off"):
            context.child_script(value)
    elif not _HARMLESS_SETTING.fullmatch(key.lower()):
        context.add("git-config", f"git -c {setting}")
        if key.lower().startswith("alias."):
            context.child_script(value[1:] if value.startswith("!") else f"git {value}")


def _operands(context: Context, call: Call, name: str, arguments: Arguments, words: list[str]) -> None:
    operands = arguments.operands
    if name in ("show", "cat-file"):
        for word in operands:
            files.read(context, word.partition(":")[2] or ".")
    elif name == "log" and arguments.has("-p -u --patch"):
        for word in operands:
            files.read(context, word)
    elif name == "checkout" and not arguments.has("-b -B --orphan"):
        paths = words[words.index("--") + 1 :] if "--" in words else operands[1:]
        # A lone operand is usually a branch.
        lone = [word for word in operands[:1] if _is_sweeping(word) and not word.startswith(COMPUTED)]
        if any(map(_is_broad, paths)) or lone:
            context.add("destroys-work", call)
    elif name == "restore":
        only_index = arguments.has("-S --staged") and not arguments.has("-W --worktree")
        if not only_index and any(map(_is_broad, operands)):
            context.add("destroys-work", call)
    elif name == "rm" and not arguments.has("--cached -n --dry-run"):
        for word in operands:
            files.delete(context, word, recursive=arguments.has("-r"))
    elif name == "config" and not arguments.rest and not arguments.has("--get --get-all --get-regexp"):
        if len(operands) > 1:
            _configure(context, call, operands[0].lower(), arguments)
    elif name in ("branch", "tag") and arguments.has("-d --delete"):
        if not all(map(is_literal, operands)):
            context.add("destroys-work", call)
    elif name in ("checkout", "switch") and arguments.has("-B -C") and operands:
        context.add("destroys-work", call)  # moves a branch that may exist


def _configure(context: Context, call: Call, key: str, arguments: Arguments) -> None:
    if not _HARMLESS_SETTING.fullmatch(key):
        context.add("git-config", call)
        return
    elsewhere = not arguments.options and all(
        files.is_local(context, folder) and not files.within(folder, context.workspace)
        for folder in context.directories
    )
    if context.private and elsewhere:
        context.add("runs-code", "git config")
    else:
        context.add("git-config", call, grants=grants.named("change", "git settings that run nothing"))


def _is_sweeping(path: str) -> bool:
    plain = posixpath.basename(posixpath.normpath(path))
    return plain in (".", "..") or path.endswith("/") or path.startswith(":") or files.has_wildcard(path)


def _is_broad(path: str) -> bool:
    """Whether a path is likelier to be a folder of files than one named file."""
    name = posixpath.basename(path)
    is_folder = "." not in name and name.islower()
    return _is_sweeping(path) or not is_literal(path) or is_folder


HANDLERS = (("git", _git),)
