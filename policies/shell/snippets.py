"""The effects that a snippet of JavaScript, Perl, Ruby, PHP, Lua or R plainly has.

There is no parser for these here. Strings are set aside first, so that words inside them count only as the
arguments of a call.
"""

import re

from policies.effects import COMPUTED, HOME, PLAIN
from policies.shell import files, generic, hosts
from policies.shell.context import Context
from policies.shell.words import check_variable, show_environment

_STRING = re.compile(r"""'((?>(?:[^'\\]|\\.)*))'?|"((?>(?:[^"\\]|\\.)*))"?|`((?>(?:[^`\\]|\\.)*))`?""", re.S)
_PART = r"(?>(?:(?!\1)[^\\]|\\.){0,400})"
_PERL_PATTERN = re.compile(
    rf"(?<![\w$])(?:s|tr|y)([/|#,!]){_PART}\1{_PART}\1(?![a-z]*e)"
    r"|(?:\b(?:if|unless|while)|[=!]~) ?m?/(?>(?:[^/\\]|\\.){0,400})/"
)
_ARGUMENTS = r"\b\s*+\(?\s*+(?P<arguments>[^;\n)]{0,200})"
_CALLS = (
    ("tree", r"rmSync|rmdirSync|(?<=\.)rm(?=\()|removeSync|emptyDirSync|rimraf|Deno\.remove"),
    ("tree", r"rm_rf?|rmtree|remove_(?:tree|dir|entry)"),
    (
        "delete",
        r"unlink(?:Sync)?|(?<!\.)rm(?=\(\")|File\.delete|FileUtils\.rm(?:_f)?|os\.remove|file\.remove",
    ),
    ("write", r"(?:write|append)(?:Text)?File(?:Sync)?|createWriteStream|mkdirSync|chmodSync"),
    ("write", r"(?:File|IO|Bun)\.write|file_put_contents"),
    ("read", r"read(?:Text)?File(?:Sync)?|createReadStream|file_get_contents|readfile|readLines"),
    ("read", r"(?:File|IO)\.(?:read|readlines|foreach)"),
    ("open", r"f?open(?:Sync)?"),
    ("copy", r"(?:copyFile|rename|cp)Sync|FileUtils\.(?:cp|cp_r|mv)"),
    ("run", r"exec(?:File)?(?:Sync)?|spawn(?:Sync)?|system|shell_exec|passthru|popen|proc_open"),
    ("run", r"os\.execute|qx|subprocess\.\w+"),
)
_NETWORK = re.compile(
    r"\bfetch\s*\(|\bhttps?\.(get|request)\b|\baxios\b|\bnet\.(connect|createConnection|Socket)"
    r"|\bWebSocket\b|\bLWP\b|HTTP::Tiny|IO::Socket|Net::\w+|\b(TCP|UDP)Socket\b|\bURI\.open|\bopen-uri"
    r"|\bfsockopen|\bcurl_init|\bsocket\s*\(|download\.file|install\.packages|\burlopen\b|\burllib"
    r"|\binstall_(github|version)\b|BiocManager::install|\bPkg\.(add|instantiate|update)\b"
)
_NETWORK_MODULE = re.compile(r"(node:)?(https?|net|tls|dgram|dns)|axios|node-fetch|net/http")
_ENVIRONMENT = re.compile(
    r"""(?:\b(?:process|Bun|Deno)\.env|(?<!\w)[%$]?_?ENV)\b(?:\.(\w+)|[\[{]\s*(?:"(\d+)"|(\w+)))?"""
)
_IMPORTED_NAMES = re.compile(r"\{[\w\s,]{1,300}\}(?=\s*(?:=\s*require\b|from\b))")
_DECODED = re.compile(
    r"\b(eval|Function)\b.{0,200}(atob|base64|Base64|pack|fromCharCode|Buffer\.from|STDIN|stdin)", re.S
)


def judge(context: Context, language: str, code: str) -> None:
    if code.lstrip().startswith((COMPUTED, PLAIN)):
        context.add("hidden-command", f"{language} code that is only known when it runs")
    strings: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        strings.append(match[match.lastindex or 0])
        runs = match[3] is not None and language in ("perl", "ruby", "php")
        return f'{"system " if runs else ""}"{len(strings) - 1}"'

    def texts(fragment: str) -> list[str]:
        numbers = map(int, re.findall(r'"(\d{1,6})"', fragment))
        return [strings[number] for number in numbers if number < len(strings)]

    bare = _PERL_PATTERN.sub("", code) if language in ("perl", "ruby") else code
    bare = _STRING.sub(set_aside, re.sub(r"(?:\bqx|%x)[({\[/]([^)}\]]{0,200})[)}\]/]", r"`\1`", bare))
    bare = _IMPORTED_NAMES.sub("{}", bare)  # importing `execSync` does not call it
    imported = texts(" ".join(re.findall(r'(?:require|import|from)\W{0,2}"\d+"', bare)))
    if _NETWORK.search(bare) or any(map(_NETWORK_MODULE.fullmatch, imported)):
        hosts.reach_from_code(context, f"{language} code", strings, bare)
    if _DECODED.search(bare):
        context.add("hidden-command", f"eval in {language} code")
    if re.search(r"\b[Pp]rocess\.kill\b|(?<![.\w])kill\b", bare):
        generic.report(context, "kill", f"kill in {language} code")
    for attribute, number, key in _ENVIRONMENT.findall(bare):
        name = attribute or key or "".join(texts(f'"{number}"'))
        if not name or re.match(r"each|to_?[ahO]|inspect|map", name):
            show_environment(context, f"the environment, in {language} code")
        check_variable(context, name)
    for kind, pattern in _CALLS:
        for call in re.finditer(rf"\b(?P<name>{pattern}){_ARGUMENTS}", bare):
            context.spend(words=1)
            is_method = bare[call.start() - 1 : call.start()] == "."
            if call["name"] == "exec" and is_method and not any("child_process" in text for text in strings):
                continue  # a regular expression's own method
            _call(context, kind, call["arguments"], texts(call["arguments"]), bare)
            if re.match(r"\S*(homedir|\.HOME|Dir\.home)", call["arguments"]):
                tail = texts(bare[call.start() : call.end() + 80])[:3]
                _call(context, kind, '"', ["/".join((HOME, *tail))], bare)


def _call(context: Context, kind: str, arguments: str, texts: list[str], code: str) -> None:
    literal = arguments.startswith('"') and bool(texts)
    first = texts[0] if literal else PLAIN + "value"
    if kind == "run":
        context.child_script(
            " ".join(texts[: None if "[" in arguments or "{" not in arguments else 1])
            if literal
            else COMPUTED
        )
    elif kind in ("tree", "delete"):
        in_bulk = not literal and re.search(r"glob|readdir|Dir\[|<[^>]{0,40}\*", code)
        files.delete(context, "*" if in_bulk else first, recursive=kind == "tree" or "recursive" in arguments)
    elif kind == "copy":
        context.run(["cp", "--", *texts[:2]])
    elif kind == "open" and texts:
        mode_first = re.fullmatch(r"[+<>]+(:.*)?", texts[0]) and len(texts) > 1
        path = texts[1] if mode_first else texts[0].lstrip("+<> ")
        writes = ">" in texts[0] or any(re.fullmatch(r"[wa][b+]*", text) for text in texts[1:2])
        if "|" in texts[0]:
            context.child_script(" ".join(texts).strip("|- "))
        else:
            (files.write if writes else files.read)(context, path)
    elif re.match(r"https?://", first):
        hosts.reach(context, first, [first])
    else:
        (files.write if kind == "write" else files.read)(context, first)
