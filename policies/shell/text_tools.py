"""sed, awk, jq and sqlite3: readers whose little languages can also write files and run commands."""

import re

from policies.effects import COMPUTED
from policies.programs import Program
from policies.shell import files, generic
from policies.shell.context import Call, Context
from policies.shell.options import split
from policies.shell.words import check_variable, unescape

_SED_ADDRESS = re.compile(
    r"(?>(?:[\s;{}!,$~+\d\ue001]|/(?>(?:[^/\\\n]|\\.)*)/[IM]*|\\(.)(?>(?:(?!\1)[^\\]|\\.)*)\1)*)", re.S
)
_SED_PART = r"(?>(?:(?!\1)[^\\]|\\.)*)"
_SED_REGEX = r"(?>(?:\[\^?\]?[^\]\n\\]{0,40}\]|(?!\1)[^\\]|\\.)*)"  # the delimiter may stand in brackets
_SED_SUBSTITUTE = re.compile(rf"[sy](.){_SED_REGEX}\1({_SED_PART})\1([gpiImMe\d]*)", re.S)
_SED_TEXT = re.compile(r"(?>(?:[^\\\n]|\\.)*)", re.S)
# A slash starts a pattern after an operator, or after a space if it holds none; otherwise it divides.
_AWK_STRING = re.compile(
    r'"((?>(?:[^"\\\n]|\\.)*))"?|(?:^|[~(,!{;&|] ?)/(?>(?:[^/\\\n]|\\.){1,400})/'
    r"|\s/(?>(?:[^/\\\n ]|\\.){1,400})/"
)


def _sed(context: Context, call: Call, program: Program) -> str:
    # The suffix of -i is attached, except on BSD, where it may be an empty word.
    words = [re.sub(r"^(-[nrEsuz]*i).+", r"\1", word) for word in call.args if word]
    arguments = split(program, words)
    output = generic.judge(context, Call(call.name, tuple(words), call.stdin), program)
    if arguments.has("-f --file"):
        context.add("runs-code", "a sed script")
    scripts = [word for role, word in arguments.roles(program) if role == "pattern"]
    _sed_script(context, "\n".join(scripts))
    if arguments.has("-i --in-place") and scripts in (["d"], ["1,$d"]):  # empties its files
        for word in filter(files.has_wildcard, arguments.operands):
            files.delete(context, word, recursive=False)
    return output


def _sed_script(context: Context, script: str) -> None:
    position = 0
    while (address := _SED_ADDRESS.match(script, position)) and (position := address.end()) < len(script):
        context.spend(words=1)
        letter = script[position]
        if letter in "sy":
            if not (substitute := _SED_SUBSTITUTE.match(script, position)):
                context.add("runs-code", "a sed script")
                return
            if "e" in substitute[3]:
                context.add("hidden-command", f"sed {substitute[0]}")
            position = substitute.end()
        elif letter in "aic#rRwWe" and (text := _SED_TEXT.match(script, position + 1)):
            argument, position = text[0].strip(), text.end()
            if letter == "e":
                context.child_script(argument or COMPUTED)
            elif letter in "rRwW":
                (files.read if letter in "rR" else files.write)(context, argument)
        elif letter in ":btT\ue000" or script[position - 1 : position] == "\ue001":
            position += len(re.split(r"[;\n]", script[position : position + 200])[0])
        else:
            position += 1


def _awk(context: Context, call: Call, program: Program) -> str:
    output = generic.judge(context, call, program)
    arguments = split(program, call.args)
    if arguments.has("-f --file"):
        context.add("runs-code", "an awk script")
    strings: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        strings.append(unescape(match[1] or ""))
        before = "" if match[0][0] in '"/' else match[0][0]
        return f'{before}"{len(strings) - 1}"'

    def text(number: str) -> str:
        return strings[int(number)] if number and int(number) < len(strings) else COMPUTED

    scripts = [word for role, word in arguments.roles(program) if role == "pattern"]
    code = _AWK_STRING.sub(set_aside, "\n".join(scripts)).replace("||", "&&")
    for number in re.findall(r'\bsystem\s*\((?:\s*"(\d{1,6})"\s*\))?', code):
        context.child_script(text(number))
    for before, after in re.findall(
        r'(?:"(\d{1,6})"\s?)?\|&?\s*(?:getline|"(\d{1,6})"(?=\s*(?:[;}\n]|$)))?', code
    ):
        context.child_script(text(after or before))
    for number in re.findall(r'\bprintf?\b[^;{}\n>]{0,200}>>?\s*\(?\s*(?:"(\d{1,6})")?', code):
        files.write(context, text(number) if number else "awk-output")
    for number in re.findall(r'\bgetline\b[^;{}<]{0,40}<\s*"(\d{1,6})"', code):
        files.read(context, text(number))
    for number in re.findall(r'\bENVIRON\b(?:\["(\d{1,6})"\])?', code):
        if number:
            check_variable(context, text(number))
        else:
            context.add("reads-secrets", "awk's ENVIRON")
    return output


def _jq(context: Context, call: Call, program: Program) -> str:
    for word in call.args:
        for name in re.findall(r"(?:^|[|(\s])(?:env|\$ENV)(?:\.(\w+)|\s*(?=$|[|)]))", word):
            if name:
                check_variable(context, name)
            else:
                context.add("reads-secrets", call)
    # --arg takes two values; the second must not be taken for the filter.
    words = [word for index, word in enumerate(call.args) if not index or "--arg" not in call.args[index - 1]]
    return generic.judge(context, Call(call.name, tuple(words), call.stdin), program)


def _sqlite(context: Context, call: Call, program: Program) -> str:
    arguments = split(program, call.args)
    database, *statements = arguments.operands or [":memory:"]
    sql = "\n".join((*statements, *arguments.get("-cmd"), call.stdin))
    files.read(context, database)
    context.add("runs-code", call.name)
    for line in re.findall(r"^[ \t]*+\.(?:shell|system) (.*)", sql, re.M):
        context.child_script(line)
    for path in re.findall(r"^[ \t]*+\.(?:output|once|backup|save) +(\S+)", sql, re.M):
        files.write(context, path)
    sql = re.sub(r"'[^']*+'", "''", sql)
    if re.search(r"\b(insert|update|delete|drop|create|alter)\s", sql, re.I) and database != ":memory:":
        files.write(context, database)
        wipes = re.search(r"\bdrop\s+table\b|\bdelete\s+from\s+[^\s;]++\s*+(;|$)", sql, re.I)
        if wipes and files.within(files.resolve(context, database)[0], context.workspace):
            context.add("destroys-work", call)
    return COMPUTED


HANDLERS = (("sed gsed", _sed), ("awk gawk mawk nawk", _awk), ("jq yq", _jq), ("sqlite3 duckdb", _sqlite))
