"""Programs that copy, move, pack and delete files."""

import posixpath
import re
import shlex

from policies.effects import COMPUTED
from policies.programs import Program
from policies.shell import files, generic, hosts
from policies.shell.context import Call, Context
from policies.shell.options import split

_REMOTE = re.compile(r"[^/]+:")


def _remove(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args)
    recursive = call.name not in ("rm", "unlink") or arguments.has("-r -R --recursive")
    for word in arguments.operands:
        files.delete(context, word, recursive=recursive)
    return ""


def _copy(context: Context, call: Call, program: Program) -> str:
    """cp, mv and ln."""
    arguments = split(program, call.args)
    sources = list(arguments.operands)
    targets = arguments.get("-t --target-directory") or [sources.pop() if len(sources) > 1 else "."]
    from_samples = all(re.search(r"\.(example|sample|template|dist)$", word) for word in sources)
    files.write(context, targets[-1], secrets=not from_samples)
    for word in sources:
        files.read(context, word)
        if call.name == "mv":
            files.write(context, word)
            leaves = not files.within(files.resolve(context, targets[-1])[0], context.workspace)
            place = files.resolve(context, targets[-1])[0]
            from_workspace = files.within(files.resolve(context, word)[0], context.workspace)
            if from_workspace and not files.is_local(context, place):
                context.add("outside-workspace", place)  # with no grant, since no checkpoint keeps it there
            if targets[-1] == "/dev/null" or (leaves and posixpath.basename(word) in ("*", ".", "")):
                files.delete(context, word, recursive=True)
        origin, copy = files.resolve(context, word)[-1], files.resolve(context, targets[-1])[0]
        if origin in context.written:
            context.written[copy] = context.written[origin]
        elif posixpath.basename(posixpath.dirname(origin)) in ("bin", "sbin"):
            context.record(copy, f'{shlex.quote(origin)} "$@"')  # a program under another name
        if targets[-1].endswith(("/", ".")) or copy in (context.workspace, context.tmpdir):
            copy = posixpath.join(copy, posixpath.basename(origin))
        if call.name != "cp" and len(context.origins) < 16:
            context.origins[copy] = origin
    return ""


def _make_folder(context: Context, call: Call, program: Program) -> str:
    """mkdir and touch lose nothing, so a name that is computed is no reason to ask."""
    for word in split(program, call.args).operands:
        files.write(context, word.replace(COMPUTED, "new"), secrets=False)
    return ""


def _tee(context: Context, call: Call, program: Program) -> str:
    for word in split(program, call.args).operands:
        files.write(context, word)
        context.written.update(dict.fromkeys(files.resolve(context, word), call.stdin))
    return call.stdin


def _chmod(context: Context, call: Call, program: Program) -> str:
    words = [word for word in call.args if not re.fullmatch(r"-[Rvfc]+|--.*", word)]
    mode = "" if any(word.startswith("--reference") for word in call.args) or not words else words.pop(0)
    recursive = any(re.fullmatch(r"-[vfc]*R[vfc]*|--recursive", word) for word in call.args)
    special = re.search(r"[+=][rwxXt]*s|^0?[2-7][0-7]{3}$", mode)
    sweeping = recursive and re.fullmatch(r"0?(777|000|666)|[ao]\+r?wx?|a-rwx", mode)
    if special or sweeping:
        context.add("privilege", call)
    for word in words:
        files.write(context, word, secrets=False)
    return ""


def _dd(context: Context, call: Call, program: Program) -> str:
    for key, _, value in (word.partition("=") for word in call.args):
        if key == "if":
            files.read(context, value)
        elif key == "of":
            files.write(context, value)
    return COMPUTED


def _tar(context: Context, call: Call, program: Program) -> str:
    words = list(call.args)
    if words and re.fullmatch(r"-?[A-Za-z]+", words[0]) and (words[0][0] != "-" or "f" in words[0][:-1]):
        # In the old style each letter that needs a value takes the next word.
        letters, words = words[0].lstrip("-"), words[1:]
        spread = []
        for letter in letters:
            spread += ["-" + letter, *([words.pop(0)] if letter in "fCTXI" and words else [])]
        words = spread + words
    arguments = split(program, words)
    generic.use(context, call, [(role, value) for _, role, value in arguments.values], "read")
    packs = arguments.has("-c -r -u -A --create --append --update --delete")
    for archive in arguments.get("-f --file"):
        if _REMOTE.match(archive):
            context.add("network", call)
        (files.write if packs else files.read)(context, archive)
    for action in arguments.get("--checkpoint-action"):
        if action.startswith("exec="):
            context.child_script(action.removeprefix("exec="))
    with context.subshell():
        for folder in arguments.get("-C --directory"):
            files.change_directory(context, folder)
        if arguments.has("-x --extract --get") and not arguments.has("-O --to-stdout"):
            files.write(context, "/" if arguments.has("-P --absolute-names") else ".")
        for word in arguments.operands:
            files.read(context, word)
            if arguments.has("--remove-files"):
                files.delete(context, word, recursive=True)
    return COMPUTED


def _rsync(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args)
    generic.use(context, call, [(role, value) for _, role, value in arguments.values], "work")
    if remote := [word for word in arguments.operands if _REMOTE.match(word)]:
        hosts.reach(context, call, remote)
    changes = not arguments.has("-n --dry-run --list-only")
    for index, word in enumerate(arguments.operands):
        is_target = index > 0 and index == len(arguments.operands) - 1
        if word in remote:
            continue
        (files.write if is_target and changes else files.read)(context, word)
        removes = "--del" if is_target else "--remove-s"
        if changes and any(option.startswith(removes) for option in arguments.options):
            files.delete(context, word, recursive=True)
    return COMPUTED


HANDLERS = (
    ("rm unlink rimraf trash trash-put del-cli", _remove),
    ("cp mv ln", _copy),
    ("mkdir touch", _make_folder),
    ("tee sponge", _tee),
    ("chmod", _chmod),
    ("dd", _dd),
    ("tar", _tar),
    ("rsync", _rsync),
)
