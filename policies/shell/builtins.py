"""The shell's own commands, and variables that change what other programs do."""

import posixpath
import re

from policies.effects import COMPUTED, HOME, is_literal
from policies.programs import Program
from policies.shell import files, generic
from policies.shell.context import Call, Context
from policies.shell.options import split
from policies.shell.words import check_variable, interpolate, show_environment, unescape

_HOLDS_COMMAND = re.compile(
    r"(GIT_|MAN)?PAGER|(GIT_(SEQUENCE_)?)?EDITOR|VISUAL|GIT_(SSH(_COMMAND)?|EXTERNAL_DIFF|PROXY_COMMAND)"
    r"|(GIT|SSH)_ASKPASS|PROMPT_COMMAND|LESS(OPEN|CLOSE)|BROWSER"
)
_LOADS_CODE = re.compile(
    r"LD_(PRELOAD|AUDIT)|DYLD_INSERT_LIBRARIES|BASH_ENV|GIT_EXEC_PATH|BASH_(FUNC_.*|CMDS|ALIASES)"
)
_GIT_SETTING = re.compile(r"GIT_CONFIG(_(PARAMETERS|KEY_\d+|GLOBAL|SYSTEM))?|GIT_TEMPLATE_DIR")
_INERT = re.compile(r"[a-z_][a-z0-9_]*|LC_\w+|LANG|TZ|TERM|COLUMNS|NO_COLOR|IFS")
_STEERS_READERS = re.compile(r".*(PATH|HOME|CONFIG|OPT|ENV).*|(GIT|LD|LESS|PYTHON|NODE|PERL|RUBY|TAR|GZIP).*")


def assign(context: Context, name: str, value: str) -> None:
    context.variables[name] = value
    if _HOLDS_COMMAND.fullmatch(name):
        with context.subshell():
            del context.variables[name]
            context.child_script(value.lstrip("|"))
    elif _LOADS_CODE.fullmatch(name) or (name == "IFS" and re.search(r"[A-Za-z_]", value)):
        context.add("hidden-command", f"{name}={value}")
    elif _GIT_SETTING.fullmatch(name) and value != "/dev/null":
        context.add("git-config", f"{name}={value}")
    elif not _INERT.fullmatch(name) and _STEERS_READERS.fullmatch(name):
        context.add("runs-code", f"programs with {name} changed")
    if name == "PS4" or re.search(r"\w\[[^\]]{0,64}(\$\(|`)", value):
        interpolate(context, value)  # bash evaluates these again later


def _cd(context: Context, call: Call, program: Program) -> str:
    operands = split(program, call.args).operands
    previous = context.directories[0] if len(context.directories) == 1 else COMPUTED
    if call.name == "popd" or operands[:1] == ["-"]:
        target = context.variables.get("OLDPWD", COMPUTED)
    else:
        target = operands[0] if operands else HOME
    files.see(context, target)
    files.change_directory(context, target)
    context.variables["OLDPWD"] = previous
    return ""


def _echo(context: Context, call: Call, program: Program) -> str:
    words = list(call.args)
    escapes = False
    while words and re.fullmatch(r"-[neE]+", words[0]):
        escapes |= "e" in words.pop(0)
    return unescape(" ".join(words)) if escapes else " ".join(words)


def _printf(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args, stop=True)
    template, *values = arguments.rest or ("",)
    pieces = re.split(r"%[-\d.]{0,8}[a-z]", unescape(template))
    slots = len(pieces) - 1
    output = "" if slots else pieces[0]
    for start in range(0, len(values) or 1, slots) if slots else ():
        context.spend(characters=len(template))
        filled = [*map(unescape, values[start : start + slots]), *[""] * len(pieces)]
        output += "".join(piece + value for piece, value in zip(pieces, filled, strict=False))
    for name in arguments.get("-v"):
        assign(context, name, output)
    return output


def _declare(context: Context, call: Call, program: Program) -> str:
    names = [word for word in call.args if not word.startswith(("-", "+"))]
    if not names and call.name != "local" and set(call.args) <= {"-p", "-x", "-px", "-xp"}:
        show_environment(context, f"{call}, which prints the environment")
    if "-n" in call.args and call.name != "export":
        context.add("hidden-command", call)
    for word in names:
        name, equals, value = word.partition("=")
        if equals:
            assign(context, name, value)
        elif "-p" in call.args:
            check_variable(context, name)
    return COMPUTED


def _unset(context: Context, call: Call, program: Program) -> str:
    context.variables.update({name: "" for name in call.args if name in context.variables})
    return ""


def _set(context: Context, call: Call, program: Program) -> str:
    if not call.args:
        show_environment(context, "set, which prints the environment")
    elif "--" in call.args:
        context.set_arguments(call.args[call.args.index("--") :])
    elif not call.args[0].startswith(("-", "+")):
        context.set_arguments(("bash", *call.args))
    return ""


def _shift(context: Context, call: Call, program: Program) -> str:
    context.set_arguments(["bash", *[COMPUTED] * 9])
    return ""


def _read(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args)
    names = [*arguments.operands, *arguments.get("-a")] or ["REPLY"]
    line = call.stdin.strip("\n")
    whole = len(names) == 1 and line and "\n" not in line
    for name in names:
        assign(context, name, line if whole else generic.edited(line))
    return ""


def _env(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args)
    words = [word for word in arguments.rest if word != "-"]
    with context.subshell():
        for folder in arguments.get("-C --chdir"):
            files.change_directory(context, folder)
        while words and re.match(r"[^=/]+=", words[0]):
            name, _, value = words.pop(0).partition("=")
            assign(context, name, value)
        if lines := arguments.get("-S --split-string"):
            return context.child_script(" ".join((*lines, *words)), call.stdin)
        if not words and not arguments.has("-i"):
            show_environment(context, "env, which prints the environment")
        return context.run(words, call.stdin) if words else COMPUTED


def _printenv(context: Context, call: Call, program: Program) -> str:
    names = split(program, call.args).operands
    if not names or not all(map(is_literal, names)):
        show_environment(context, "printenv, which prints the environment")
    for name in names:
        check_variable(context, name)
    return COMPUTED


def _eval(context: Context, call: Call, program: Program) -> str:
    text = " ".join(call.args)
    if not is_literal(text):
        context.add("hidden-command", call)
    return context.script(text, call.stdin)


def _joined(context: Context, call: Call, program: Program) -> str:
    """`watch` gives its operands to a shell as one line."""
    return context.child_script(" ".join(split(program, call.args).rest))


def _trap(context: Context, call: Call, program: Program) -> str:
    operands = split(program, call.args).operands
    if len(operands) > 1 and operands[0] != "-":
        context.child_script(operands[0])
    return ""


def _alias(context: Context, call: Call, program: Program) -> str:
    for word in call.args:
        if "=" in word:
            context.child_script(word.partition("=")[2])
    return COMPUTED


def _shopt(context: Context, call: Call, program: Program) -> str:
    if "expand_aliases" in call.args and "-s" in call.args:
        context.add("hidden-command", call)
    return COMPUTED


def _command(context: Context, call: Call, program: Program) -> str:
    """Also `builtin` and `time`: what they run happens in this shell, so a `cd` lasts."""
    arguments = split(program, call.args)
    if call.name == "command" and arguments.has("-v -V"):
        return "\n".join(arguments.rest)
    generic.use(context, call, arguments.roles(program), "read")
    words = [word for word in arguments.rest if word not in ("{", "!")]
    while words and re.match(r"\w+=", words[0]):
        name, _, value = words.pop(0).partition("=")
        assign(context, name, value)
    return context.run(words, call.stdin)


def _path(context: Context, call: Call, program: Program) -> str:
    """Programs that print a path that follows from their operand."""
    operands = split(program, call.args).operands or ["."]
    if call.name == "which":
        return "\n".join(f"/usr/bin/{name}" for name in operands)
    if call.name == "dirname":
        return posixpath.dirname(operands[0]) or (COMPUTED if COMPUTED in operands[0] else ".")
    if call.name == "basename":
        name = posixpath.basename(operands[0].rstrip("/")).replace(COMPUTED, "*")
        return name.removesuffix(operands[1]) if len(operands) > 1 else name
    return "\n".join(path for word in operands for path in files.resolve(context, word))


def _mktemp(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args)
    folder = next(iter(arguments.get("-p --tmpdir")), context.tmpdir)
    template = arguments.operands[0] if arguments.operands else ""
    path = template if "/" in template else f"{folder}/tmp.XXXXXXXXXX"
    files.write(context, path)
    return path


HANDLERS = (
    ("cd pushd popd", _cd),
    ("echo", _echo),
    ("printf", _printf),
    ("export declare typeset local readonly", _declare),
    ("unset", _unset),
    ("set", _set),
    ("shift", _shift),
    ("read mapfile readarray", _read),
    ("env cross-env", _env),
    ("printenv", _printenv),
    ("eval", _eval),
    ("watch", _joined),
    ("trap", _trap),
    ("alias", _alias),
    ("shopt", _shopt),
    ("command builtin time", _command),
    ("pwd which dirname basename realpath readlink", _path),
    ("mktemp", _mktemp),
)
