"""Programs that list files and run other programs on them. What they would find is written as a pattern."""

import re
from collections.abc import Sequence

from policies.effects import COMPUTED
from policies.paths import is_secret_file
from policies.programs import Program
from policies.shell import files, generic
from policies.shell.context import Call, Context
from policies.shell.options import split

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename")


def _find(context: Context, call: Call, program: Program) -> str:
    words = list(call.args)
    while words and re.fullmatch(r"-([HLPEXdsx]|O\d)", words[0]):
        words.pop(0)
    roots = []
    while words and not words[0].startswith(("-", "(", "!")):
        roots.append(words.pop(0))
    roots = roots or ["."]
    for root in roots:
        files.see(context, root)
    if any(word.startswith(COMPUTED) for word in roots):
        context.add("runs-code", "find with arguments that are only known when it runs")

    def found(tests: list[str]) -> list[str]:
        names = _names(tests)
        context.spend(words=len(roots) * len(names) + len(tests))
        return [f"{root.rstrip('/')}/**/{name}" for root in roots for name in names]

    tests: list[str] = []
    outputs = []
    rest = iter(words)
    for word in rest:
        if word in _RUNS:
            command: list[str] = []
            for part in rest:
                if part.strip() == ";" or (part == "+" and command and "{}" in command[-1]):
                    break
                command.append(part)
            outputs.append(_for_each(context, command, "{}", found(tests)))
        elif word == "-delete":
            for path in found(tests):
                files.delete(context, path, recursive=False)
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            files.write(context, next(rest, ""))
        else:
            tests += [word, next(rest, "")] if word in _NAMES else [word]
    for path in found(tests):
        if is_secret_file(path.rstrip("*")) and not files.is_local(context, files.resolve(context, path)[0]):
            context.add("secret-file", path)
    if outputs and "-print" not in tests and "-print0" not in tests:
        return "\n".join(outputs)
    return "\n".join(found(tests))


def _names(tests: list[str]) -> list[str]:
    """Patterns that cover every name which can pass the tests."""
    branches: list[list[str]] = [[]]
    negated: list[bool] = []
    for index, word in enumerate(tests):
        after_not = index > 0 and tests[index - 1] in ("!", "-not")
        if word == "(":
            negated.append(after_not)
        elif word == ")":
            negated = negated[:-1]
        elif any(negated) or after_not:
            continue
        elif word in ("-o", "-or", ","):
            branches.append([])
        elif word == "-prune" and tests[index + 1 : index + 2] in (["-o"], ["-or"]):
            branches = [["-prune"]]
        elif word in _NAMES and index + 1 < len(tests):
            branches[-1].append(tests[index + 1].removeprefix("*/").removeprefix("./"))
        elif word == "-empty":
            branches[-1].insert(0, "*.tmp")  # an empty file or folder holds no work
    return list(dict.fromkeys(names[0] if names else "*" for names in branches if names != ["-prune"])) or [
        "*"
    ]


def _for_each(context: Context, command: Sequence[str], placeholder: str, items: list[str]) -> str:
    outputs = []
    for item in dict.fromkeys(items):
        context.spend(commands=1, characters=sum(word.count(placeholder) for word in command) * len(item))
        with context.subshell():
            outputs.append(context.run([word.replace(placeholder, item) for word in command]))
    return "\n".join(outputs)


def _xargs(context: Context, call: Call, program: Program) -> str:
    # -i takes a value only when it is attached.
    own = len(call.args) - len(split(program, call.args).rest)
    words = [re.sub(r"^(-i|--replace)$", "-I{}", word) for word in call.args[:own]]
    arguments = split(program, [*(re.sub(r"^-i(?=.)", "-I", word) for word in words), *call.args[own:]])
    generic.use(context, call, arguments.roles(program), "read")
    text = COMPUTED if arguments.has("-a --arg-file") or not call.stdin else call.stdin
    text = re.sub(r"['\"]", "", text)
    for delimiter in filter(None, arguments.get("-d --delimiter")):
        text = text.replace(delimiter, "\n")
    command = arguments.rest or ("echo",)
    if placeholders := list(filter(None, arguments.get("-I -J --replace"))):
        return _for_each(context, command, placeholders[-1], text.strip().split("\n"))
    if re.fullmatch(r"(ba|da|z)?sh", command[0]) and command[-1] == "-c":
        context.add("hidden-command", call)
    with context.subshell():
        return context.run([*command, *text.split()])


def _parallel(context: Context, call: Call, program: Program) -> str:
    words = list(split(program, call.args).rest)
    cut = next((index for index, word in enumerate(words) if word.startswith(":::")), len(words))
    items = [word for word in words[cut:] if not word.startswith(":::")] or (call.stdin or COMPUTED).split(
        "\n"
    )
    line = re.sub(r"\{[./#\d]{0,3}\}", "{}", " ".join(words[:cut]))
    context.add("runs-code", "parallel")
    return _for_each(context, ["sh", "-c", line if "{}" in line else line + " {}"], "{}", items)


def _fd(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args)
    pattern, *roots = arguments.operands or [""]
    names = [f"*.{extension}" for extension in arguments.get("-e --extension")] or narrowed(pattern) or ["*"]
    found = [f"{root}/**/{name}" for root in roots[:16] or ["."] for name in names[:16]]
    if not arguments.rest:
        return "\n".join(found)
    command = [re.sub(r"\{[./]{0,2}\}", "{}", word) for word in arguments.rest if word != ";"]
    return _for_each(context, command if "{}" in " ".join(command) else [*command, "{}"], "{}", found)


def _grep(context: Context, call: Call, program: Program) -> str:
    generic.judge(context, call, program)
    arguments = split(program, call.args)
    roles = arguments.roles(program)
    named = arguments.operands[0 if arguments.get("-e -f") or arguments.has("--files") else 1 :]
    if arguments.has("-l -L --files-with-matches --files-without-match --files"):
        return "\n".join(word if "*" in word else word + "/**/*" for word in named or ["."])
    if named or not call.stdin:
        return COMPUTED
    patterns = [word for role, word in roles if role == "pattern"]
    if len(patterns) == 1 and "*" in call.stdin and not arguments.has("-v --invert-match"):
        roots = [line.partition("*")[0] for line in call.stdin.split("\n")[:16]]
        if (names := narrowed(patterns[0])) and len(roots) < 16 and COMPUTED not in call.stdin:
            return "\n".join(f"{root}**/{name}" for root in roots for name in names)
    return generic.edited(call.stdin) if arguments.has("-o") else call.stdin


def narrowed(pattern: str) -> list[str]:
    """The names that a regular expression picks, if they are all leftovers or if one is a secret file."""
    choices = re.sub(r"[()$^\\]", "", pattern).split("|")[:16]
    names = ["*" + choice if choice.startswith(".") else choice for choice in choices]
    return names if all(map(files.is_scratch, names)) or any(map(is_secret_file, names)) else []


HANDLERS = (
    ("find", _find),
    ("xargs", _xargs),
    ("parallel", _parallel),
    ("fd fdfind", _fd),
    ("grep egrep fgrep zgrep rg ag ack", _grep),
)
