"""Bash's word expansion: quotes, braces, variables and substitutions, as far as the text settles them."""

import re
from fnmatch import fnmatchcase

from tree_sitter import Node

from policies import grants
from policies.effects import COMPUTED, HOME, PLAIN, is_literal
from policies.shell.context import Context
from policies.shell.syntax import source

# Stand-ins, while a word is being built, for characters that are special only outside quotes.
_OPEN, _COMMA, _CLOSE, _SPLIT = "\ue002", "\ue003", "\ue004", "\ue005"
_UNQUOTED = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_RESTORED = str.maketrans(_OPEN + _COMMA + _CLOSE + _SPLIT, "{,} ")
_SIMPLE = re.compile(r"[\w./=:*+@%-]+", re.A)
_BRACES = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_SPECIAL = re.compile(r"\\.|`|\$[({]|\$(?:[A-Za-z_]\w*|[\d@*#?$!])", re.S)
_PARAMETER = re.compile(r"([#!]?)([A-Za-z_]\w*|\d+|[@*#?$!-])(\[[^\]]*\])?(.*)", re.S)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U000[0-9a-fA-F]{5}|[0-7]{1,3}|.)", re.S)
_SECRET_VARIABLE = re.compile(
    r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASS|CREDENTIALS?|APIKEY|PAT)(_|$)|_KEY(_ID)?$|PASSWORD$|^DATABASE_URL$"
)
_HOME_FOLDER = re.compile(r"XDG_\w+_HOME|(CARGO|RUSTUP|GRADLE_USER|PNPM)_HOME|GO(PATH|BIN)|NVM_DIR|HISTFILE")
_SYSTEM_FOLDER = re.compile(r"XDG_\w+|\w+_(HOME|PREFIX)|GOROOT|PREFIX|PYENV_ROOT|MAIL")


def expand(context: Context, nodes: list[Node]) -> list[str]:
    """The words that adjacent nodes become."""
    if len(nodes) == 1 and nodes[0].type == "word" and _SIMPLE.fullmatch(text := source(nodes[0])):
        return [text]
    pending = ["".join(_piece(context, node) for node in nodes)]
    words: list[str] = []
    while pending:
        word = pending.pop()
        context.spend(words=1, characters=len(word))
        if braces := _BRACES.search(word):
            choices = braces[1].split(_COMMA) if _COMMA in braces[1] else ["{" + braces[1] + "}"]
            pending += [
                word[: braces.start()] + choice + word[braces.end() :] for choice in reversed(choices)
            ]
        elif _SPLIT in word:
            words += [part.translate(_RESTORED) for part in word.split(_SPLIT) if part]
        else:
            words.append(word.translate(_RESTORED))
    return words


def value_of(context: Context, node: Node) -> str:
    """One string, as on the right of an assignment."""
    value = _piece(context, node).translate(_RESTORED)
    context.spend(characters=len(value))
    return value


def interpolate(context: Context, text: str, escapes: str = "$`\\") -> str:
    """Expands the text of a here-document or of `${...}`, where the grammar misses substitutions."""
    pieces, done = [], 0
    while match := _SPECIAL.search(text, done):
        pieces.append(text[done : match.start()])
        token, done = match[0], match.end()
        if token[0] == "\\":
            pieces.append("" if token[1] == "\n" else token[1] if token[1] in escapes else token)
        elif token not in ("`", "$(", "${"):
            pieces.append(variable(context, token[1:]))
        elif (end := _closing(text, done, token[-1])) is None:
            context.add("unparsed", f"{token} is never closed")
            break
        else:
            inner, done = text[done:end], end + 1
            with context.nested():
                pieces.append(_parameter(context, inner) if token == "${" else _inline(context, token, inner))
    return "".join(pieces) + text[done:]


def variable(context: Context, name: str) -> str:
    if name in context.variables:
        context.spend(characters=len(context.variables[name]))
        return context.variables[name]
    check_variable(context, name)
    if name == "PWD":
        return context.directories[0] if len(context.directories) == 1 else "."
    if _HOME_FOLDER.fullmatch(name):
        return f"{HOME}/{PLAIN}{name}"
    if _SYSTEM_FOLDER.fullmatch(name):
        return f"/opt/{PLAIN}{name}"
    known = {"HOME": HOME, "TMPDIR": context.tmpdir, "IFS": " ", "SHELL": "/bin/bash"}
    return COMPUTED if name in ("_", "PPID", "OLDPWD", "REPLY") else known.get(name, PLAIN + name)


def check_variable(context: Context, name: str) -> None:
    if _SECRET_VARIABLE.search(name):
        context.add("reads-secrets", f"the variable {name}", grants=grants.named("read the variable", name))


def show_environment(context: Context, subject: str) -> None:
    context.add("reads-secrets", subject, grants=("print the sandbox's environment",))


def unescape(text: str) -> str:
    """Backslash escapes, as in $'...' and printf."""

    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "xuU" and len(code) > 1:
            return chr(int(code[1:], 16))
        if code[0] in "01234567":
            return chr(int(code, 8)).replace("\0", "\n")
        return {"n": "\n", "t": "\t", "r": "\r"}.get(code, code if code in "\\'\"" else match[0])

    return _ESCAPE.sub(character, text)


def _piece(context: Context, node: Node) -> str:
    kind, text = node.type, source(node)
    if kind == "raw_string":
        return text[1:-1]
    if kind == "ansi_c_string":
        return unescape(text[2:-1])
    if kind == "string":
        return _double_quoted(context, node)
    if kind in ("concatenation", "command_name", "translated_string", "variable_assignment"):
        skip = 1 if kind == "translated_string" else 0
        return "".join(_piece(context, child) for child in node.children[skip:])
    if kind == "array":
        return _SPLIT.join(_piece(context, child) for child in node.named_children if child.type != "comment")
    if kind == "process_substitution":
        _substitute(context, text[2:-1], COMPUTED if text[0] == ">" else "")
        return "/dev/fd/63"
    if kind == "brace_expression":
        return PLAIN + "n"
    if kind in ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion", "subscript"):
        return re.sub(r"\s+", _SPLIT, _dynamic(context, node)) or _SPLIT
    if "`" in text or "$" in text:
        return interpolate(context, text, escapes="$`\\\"'(); |&<>")
    if "\\" not in text:
        return text.translate(_UNQUOTED)
    parts = re.split(r"\\(.)", text.replace("\\\n", ""), flags=re.S)
    return "".join(part if index % 2 else part.translate(_UNQUOTED) for index, part in enumerate(parts))


def _double_quoted(context: Context, node: Node) -> str:
    raw, start = node.text or b"", node.start_byte
    pieces, done = [], raw.find(b'"') + 1
    for child in node.named_children:
        if child.type != "string_content":
            # The grammar sometimes counts the blanks before a substitution as part of it.
            blanks = len(child.text or b"") - len((child.text or b"").lstrip())
            literal = raw[done : child.start_byte - start + blanks].decode(errors="replace")
            pieces.append(interpolate(context, literal, '$`\\"'))
            value = _dynamic(context, child)
            pieces.append(
                value.replace(" ", _SPLIT) if re.search(r"^\s*\$\{?@|\[@\]", source(child)) else value
            )
            done = child.end_byte - start
    return "".join(pieces) + interpolate(context, raw[done:-1].decode(errors="replace"), '$`\\"')


def _dynamic(context: Context, node: Node) -> str:
    text = source(node).lstrip()
    if node.type == "command_substitution" and text.startswith("$(") and not text.startswith("$(("):
        return _substitute(context, text[2:-1])
    if node.type == "expansion":
        with context.nested():
            return _parameter(context, text[2:-1])
    return interpolate(context, text)


def _inline(context: Context, opener: str, inner: str) -> str:
    if opener == "`":
        return _substitute(context, re.sub(r"\\([$`\\])", r"\1", inner))
    if inner.startswith("(") and _closing(inner, 1, "(") == len(inner) - 1:
        interpolate(context, inner)
        return PLAIN + "n"
    return _substitute(context, inner)


def _substitute(context: Context, text: str, stdin: str = "") -> str:
    with context.subshell():
        return context.script(text, stdin).strip("\n")


def _parameter(context: Context, inner: str) -> str:
    match = _PARAMETER.fullmatch(inner)
    if not match:
        context.add("unparsed", "${" + inner + "}")
        return COMPUTED
    prefix, name, index, operation = match.groups("")
    interpolate(context, index)
    operation = interpolate(context, operation)
    if prefix == "#":
        return PLAIN + "n"
    if operation == "@P" or (prefix and not index):
        context.add("hidden-command", "${" + inner + "}")
    value = variable(context, name)
    if prefix or (index not in ("", "[@]", "[*]") and " " in value):
        return COMPUTED
    if default := re.match(r":?([-=+])(.*)", operation, re.S):
        if default[1] == "+" or not value or value.startswith(PLAIN):
            value = default[2].replace('"', "").replace("'", "")
        if default[1] == "=":
            context.variables[name] = value
        return value
    return _edited(value, operation) if operation and not operation.startswith((":?", "?")) else value


def _edited(value: str, operation: str) -> str:
    """`${name%.txt}` and its kin."""
    trim = re.fullmatch(r"(%%?|##?)(.{0,64})", operation)
    if trim and len(value) < 256:
        cuts = list(range(len(value) + 1))
        for cut in reversed(cuts) if trim[1] in ("%", "##") else cuts:
            kept, dropped = (value[:cut], value[cut:]) if trim[1][0] == "%" else (value[cut:], value[:cut])
            if fnmatchcase(dropped, trim[2]):
                return kept
        return value
    stays_put = "*" in value or (not is_literal(value) and COMPUTED not in value)
    if stays_put and operation.count("/") <= 3 and ".." not in operation:
        return value.rpartition("/")[0] + "/*" if "/" in value else "*" if "*" in value else value
    swap = re.fullmatch(r"(//?)([\w. -]+)/?([\w. -]{0,64})", operation)
    return value.replace(swap[2], swap[3], 1 if swap[1] == "/" else -1) if swap else COMPUTED


def _closing(text: str, start: int, opener: str) -> int | None:
    """Where the bracket or backtick that opened just before `start` closes."""
    closer = {"(": ")", "{": "}", "`": "`"}[opener]
    pattern = r"\\.|`" if opener == "`" else r"""\\.|'[^']*+'|"(?>(?:[^"\\]|\\.)*)"|[(){}]"""
    depth = 1
    for token in re.compile(pattern, re.S).finditer(text, start):
        depth += -1 if token[0] == closer else token[0] == opener
        if depth == 0:
            return token.start()
    return None
