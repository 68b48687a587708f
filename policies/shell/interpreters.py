"""Shells, interpreters and package runners: where the code comes from, and whether it can be seen."""

import posixpath
import re

from policies.effects import COMPUTED, is_literal
from policies.programs import Program
from policies.shell import files, generic, hosts, python_code, snippets, widening
from policies.shell.context import Call, Context
from policies.shell.knowledge import built_in, usual_name
from policies.shell.options import split

_STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_RISKY_NODE_TOOLS = ("node", "rimraf", "prisma", "playwright", "cypress", "husky", "vercel", "wrangler")


def script_file(context: Context, call: Call, path: str, *, is_shell: bool | None) -> None:
    """A script is ordinary work. If this same command wrote it, its shell or Python is judged too."""
    context.add("runs-code", path)
    if path.startswith(("/dev/", COMPUTED)) or (is_shell and not is_literal(posixpath.basename(path))):
        context.add("hidden-command", call)
    generic.use(context, call, [("read", path)], "work")
    generic.use(context, call, [("read", word) for word in call.args], "read")
    if "test" not in (name := posixpath.basename(path)):
        generic.task(context, re.split(r"[._-]", name)[0], call)
    for place in files.resolve(context, path):
        text = context.written.pop(place, None)
        if text is None:
            continue
        if call.name == "python" or (is_shell is None and re.match(r"#!.*python", text)):
            python_code.judge(context, text, is_script=True)
        elif is_shell or (is_shell is None and not re.match(r"#!(?!.*sh\b)", text)):
            context.child_script(text, call.stdin, (path, *call.args))


def _shell(context: Context, call: Call, program: Program) -> str:
    arguments = split(
        program,
        ["-" + word[1:] if re.fullmatch(r"\+[a-zO]+", word) else word for word in call.args],
        stop=True,
    )
    if arguments.has("-n") and not arguments.has("-c -i"):
        generic.use(context, call, [("read", word) for word in arguments.rest], "read")
    elif arguments.has("-c") and arguments.rest:
        return context.child_script(arguments.rest[0], call.stdin, arguments.rest[1:])
    elif arguments.rest and arguments.rest[0] not in _STDIN and not arguments.has("-s"):
        script_file(context, call, arguments.rest[0], is_shell=True)
    else:
        # A here-document ends in a newline. Anything else was piped in, and may not be what it seems.
        if not call.stdin.endswith("\n"):
            context.add("hidden-command", f"text piped into {call.name}")
        return context.child_script(call.stdin)
    return COMPUTED


def _source(context: Context, call: Call, program: Program) -> str:
    if call.args:
        script_file(context, call, call.args[0], is_shell=True)
    return COMPUTED


def _python(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args, stop=True)
    first, *rest = arguments.rest or ("-",)
    if arguments.has("-c"):
        python_code.judge(context, first, rest)
    elif arguments.has("-m"):
        return _module(context, Call(first, tuple(rest), call.stdin))
    elif first in _STDIN:
        python_code.judge(context, call.stdin, rest)
    else:
        script_file(context, call, first, is_shell=False)
        if (name := posixpath.basename(first)) in ("setup.py", "manage.py", "get-pip.py"):
            context.run([name, *rest])
    return COMPUTED


def _module(context: Context, call: Call) -> str:
    """`python -m pip` is pip. Any module that is not known is taken to be the project's own."""
    name = call.name.removesuffix(".__main__")
    context.add("runs-code", f"python -m {name}")
    if not is_literal(name):
        context.add("hidden-command", f"python -m {call}")
    elif name == "timeit":
        python_code.judge(context, "\n".join(word for word in call.args if not word.startswith("-")))
    elif program := built_in(f"python:{name}"):
        return generic.judge(context, Call(f"python -m {name}", call.args, call.stdin), program)
    elif name in context.rules.programs or built_in(name):
        return context.run([name, *call.args], call.stdin)
    generic.use(context, call, [("read", word) for word in call.args], "read")
    return COMPUTED


def _interpreter(context: Context, call: Call, program: Program) -> str:
    """node, perl, ruby, php and their kin."""
    if call.args and call.args[0] in program.subcommands:
        if call.args[0] == "eval":
            snippets.judge(context, call.name, " ".join(call.args[1:]))
        return generic.judge(context, call, program)
    words = [re.sub(r"^(-[0-9lanpw]*i)[^e].*", r"\1", word) for word in call.args]
    words = ["-e" if word == "-pe" and call.name == "node" else word for word in words]
    arguments = split(program, words)
    code = [value for option, role, value in arguments.values if role == "pattern"]
    context.add("runs-code", call.name)
    generic.use(context, call, [(role, value) for _, role, value in arguments.values], "read")
    generic.report(context, generic.effect_of(program, arguments), call.name)
    if code:
        modules = [f"use {module};" for module in arguments.get("-M -r") if module not in code]
        snippets.judge(context, call.name, "\n".join(modules + code))
        in_place = arguments.has("-i") and call.name in ("perl", "ruby")
        generic.use(
            context, call, [("edit", word) for word in arguments.operands], "work" if in_place else "read"
        )
    elif arguments.operands and arguments.operands[0] not in _STDIN:
        script_file(context, call, arguments.operands[0], is_shell=False)
        if posixpath.basename(script := arguments.operands[0]) == "artisan" and script in call.args:
            context.run(["artisan", *call.args[call.args.index(script) + 1 :]])
    else:
        snippets.judge(context, call.name, call.stdin)
    return COMPUTED


def _console(context: Context, call: Call, program: Program) -> str:
    """R and julia take inline code as the others do, but their operands are not all scripts."""
    has_code = split(program, call.args).has("-e --eval")
    return (_interpreter if has_code else generic.judge)(context, call, program)


def _package_runner(context: Context, call: Call, program: Program) -> str:
    """npx runs the project's own copy of an everyday tool, and downloads anything else."""
    arguments = split(program, call.args)
    generic.use(context, call, arguments.roles(program), "work")
    context.add("runs-code", call.name)
    if not arguments.rest:
        return COMPUTED
    name = usual_name(re.sub(r"(?<=.)@.*", "", arguments.rest[0]), context.rules.programs)
    tool = context.rules.programs.get(name) or built_in(name)
    # A mere reader is a system program, so npx would download a package of the same name.
    is_local = tool is not None and (tool.effect != "read" or "command" in tool.operands)
    fetches = not is_local or "@" in arguments.rest[0] or arguments.has("-y --yes -p --package")
    if fetches and not arguments.has("--no-install --offline"):
        hosts.reach(context, call, [], "installs-packages", program.hosts)
    words = [name, *arguments.rest[1:]]
    if tool is not None:
        return context.run(words, call.stdin)
    widening.downloaded_program(context, Call(name, arguments.rest[1:], call.stdin))
    context.apply([rule for rule in context.rules.rules if rule.matches_command(words)])
    return COMPUTED


def _script_runner(context: Context, call: Call, program: Program) -> str:
    """`yarn jest` runs a tool, and `yarn lint` one of the project's scripts."""
    arguments = split(program, call.args, stop=True)
    if call.name == "npm":
        is_npx = arguments.rest[:1] in (("exec",), ("x",))
        return context.run(["npx", *arguments.rest[1:]]) if is_npx else generic.judge(context, call, program)
    if arguments.rest[:1] == ("workspace",):
        return context.run([call.name, *arguments.rest[2:]], call.stdin) if arguments.rest[2:] else COMPUTED
    if arguments.rest and arguments.rest[0] in _RISKY_NODE_TOOLS:
        return context.run(arguments.rest, call.stdin)
    return generic.judge(context, call, program)


def _editor(context: Context, call: Call, program: Program) -> str:
    """Editors, pagers and debuggers can run a shell command with `!` or `shell`."""
    for line in (*call.args, *call.stdin.split("\n")):
        if escape := re.match(r"[+:\s]*+(?:silent!? |[%.rw] ?)?(?:!|shell )(.+)", line):
            context.child_script(escape[1])
    return generic.judge(context, call, program)


def _make(context: Context, call: Call, program: Program) -> str:
    if any(
        path in _STDIN or path.startswith("/dev/fd/") for path in split(program, call.args).get("-f --file")
    ):
        context.add("hidden-command", "a makefile that is piped in")
    return generic.judge(context, call, program)


HANDLERS = (
    ("make gmake", _make),
    ("sh bash dash zsh ksh ash fish csh tcsh", _shell),
    ("source .", _source),
    ("python pypy ipython py", _python),
    ("node nodejs tsx ts-node bun deno perl ruby php lua Rscript", _interpreter),
    ("R julia", _console),
    ("npx bunx", _package_runner),
    ("npm yarn pnpm", _script_runner),
    ("vi vim nvim ex ed less gdb lldb", _editor),
)
