"""Passwords that are known by their place alone: after a name, in a URL, or as a program's option.

Each span is the whole value, whatever characters it has. `policies.secrets` decides how much of it to hide.
Every repetition in a pattern is bounded, which keeps the time linear.
"""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_NAME = (
    r"(?:pass(?:word|wd|phrase|code|wort)|[_.-]p(?:ass|wd?|in)|(?<=[;\"'])p(?:wd|ass)|secret|token|credentials?"
    r"|_auth|\bpsk|(?:api|access|secret|private|account|signing|encryption|master|license|auth|app|client)"
    r"[_ -]?key(?:-data)?)(?:[_-]?(?:\d{1,2}|base|b64|hash|prod\w{0,6}|live|staging|dev|old|new))?"
)
_QUOTED = (
    r"(?:\\\"(?P<escaped>[^\"\n]{1,512}?)\\\"|\"(?P<double>(?>(?:[^\"\\\n]|\\.){1,512}))\""
    r"|'(?P<single>(?>(?:[^'\n]|''){1,512}))'|`(?P<ticked>[^`\n]{1,512}+)`"
    r"|[“‘](?P<curly>[^”’\n]{1,512}+)[”’])"
)
_BARE = r"(?P<bare>[^\s\"'`]{1,512}+)"
_VALUE = f"(?:{_QUOTED}|{_BARE})"
_VALUE_GROUPS = ("escaped", "double", "single", "ticked", "curly", "bare", "inside")

_NAME_WORDS = "pass pw pin secret token credential key _auth psk"
_SIGN = r"(?P<sign> {0,32}+(?:=>|[:?]?=(?!=)|:(?:\*\*)?) {0,8}+)"
# The words of which a text must have one, and the pattern to search it with. Both are in lower case.
_PLACES = (
    (_NAME_WORDS, rf"{_NAME}(?:\\?[\"'`]|\*\*)?\]?(?:: ?str)?{_SIGN}(?:b(?=[\"']))?{_VALUE}"),
    (
        _NAME_WORDS,
        rf"{_NAME}[\"']?>\s{{0,40}}+(?:<!\[cdata\[)?(?P<inside>[^<\n]{{1,512}}?)(?:\]\]>)?\s{{0,40}}+</",
    ),
    (_NAME_WORDS, rf"{_NAME}[\"']?,?\s{{1,40}}+\"?value\"? ?[:=] ?{_VALUE}"),
    (_NAME_WORDS, rf"(?:define|setenv|put|setproperty)\( ?[\"'][\w.]{{0,40}}{_NAME}[\"'], ?{_QUOTED}"),
    (_NAME_WORDS, rf"(?:set|with|\.){_NAME}\( ?{_QUOTED}"),
    (_NAME_WORDS, rf"{_NAME}`?(?P<prose>(?: (?:for|of) [^\n]{{1,40}}?)? (?:is now|is|was|to):? ){_VALUE}"),
    (_NAME_WORDS, rf"{_NAME}`?(?P<prose> {{1,40}}+\| {{1,40}}+| ){_VALUE}"),
    (_NAME_WORDS, rf"{_NAME}: [|>]-?\r?\n {{1,40}}+{_BARE}"),
    ("auth", rf"auth=\([\"'][^\"'\n]{{1,64}}[\"'], ?{_QUOTED}"),
    ("securestring", rf"convertto-securestring (?:-string )?{_QUOTED}"),
    ("chpasswd", r"echo [\"']?[\w.-]{1,32}:(?P<inside>[^\n]{1,256}?)[\"']? ?\| ?(?:sudo )?chpasswd"),
    ("oracle sqlplus", r"(?:oracle:thin:|sqlplus )\w{1,64}/(?P<inside>[^\s@]{1,256}+)@"),
    ("identified", rf"identified (?:with \w{{1,40}} )?by {_QUOTED}"),
    ("://", r"://[^\s:/\"'`]{0,128}+:(?!\d{1,5}[/?])(?P<inside>[^\s\"`]{1,256})@(?=[\w\[$])"),
    ("cookie:", r"cookie: (?P<inside>[\w.-]{1,64}=[^\n\"'`]{8,2048}+)"),
    ("sig", r"[?&](?:sig|signature|x-amz-signature)=(?P<inside>[\w%+/=-]{16,512}+)"),
)

_LOGIN = (
    rf"(?P<quote>[\"'])?[^\s:\"']{{0,128}}+:(?!//)(?(quote)(?P<inside>[^\n]{{1,512}}?)(?P=quote)|{_VALUE})"
)
_LONG_OPTION = rf" -[\w-]{{0,24}}(?:pass(?:word|wd|phrase)?|secret|token|api-?key|secret-key) {_VALUE}"
# The starts of programs' names, and the option that gives them a password.
_OPTIONS = (
    ("mysql|mariadb|7z", rf" -p{_VALUE}"),
    ("sshpass", rf"sshpass -p ?{_VALUE}"),
    ("docker login|podman login|az login|oc login|registry login|mongo", rf" -p ?{_VALUE}"),
    ("sqlcmd|zip|unzip|mosquitto_", rf" -P ?{_VALUE}"),
    ("redis-cli|valkey-cli", rf" -a {_VALUE}"),
    ("ldap", rf" -w {_VALUE}"),
    ("openssl", rf" pass:{_VALUE}"),
    ("htpasswd", rf" -[A-Za-z]{{0,4}}b[A-Za-z]{{0,4}}(?: \S{{1,256}}){{1,2}} {_VALUE}"),
    ("smbclient", r" -U ?'?[^\s%]{1,64}%(?P<inside>[^\s']{1,256}+)"),
    ("curl", rf" (?:-[A-Za-z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =]){_LOGIN}"),
    ("http |https ", rf" (?:-a |--auth[ =]){_LOGIN}"),
)
_ARGUMENTS = r"(?>(?:'[^'\n]{0,512}+'|\"[^\"\n]{0,512}+\"|\\\r?\n|[^\n;|&]){0,2000})"

_NO_SECRET = re.compile(  # a reference to one, a placeholder, or a word about it
    r"\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d)$|\$[{(]|\{\{|#\{|%[s(]|<[\w -]*>?$|\{[\w.]*\}?$|%\w+%$"
    r"|\[masked|[*x.•…]+$"
    r"|(?i:none|null|nil|true|false|yes|no|undefined|required|optional|string|str|text|password|bearer)$"
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[<]|[\[{(!&*|>]\W*[A-Za-z_.]*\W*$|[A-Za-z_]+\.[A-Za-z_][\w.]*$|[/~.]/?[a-z./]"
)


def in_text(text: str, folded: str) -> Iterator[Span]:
    """`folded` is `text` in lower case, and of the same length."""
    for words, pattern in _PLACES:
        if any(word in folded for word in words.split()):
            for match in re.finditer(pattern, folded, re.A):
                if (span := _value(match, text)) and _is_password(match, text[slice(*span)], span[1]):
                    yield span


def in_commands(text: str) -> Iterator[Span]:
    matches = list(re.finditer(_LONG_OPTION, text, re.A)) if " -" in text else []
    for programs, option in _OPTIONS:
        if any(program in text for program in programs.split("|")):
            for command in re.finditer(rf"(?<![\w-])(?:{programs}){_ARGUMENTS}", text, re.A):
                matches += re.compile(option, re.A).finditer(text, *command.span())
    for match in matches:
        if (span := _value(match, text)) and not text.startswith(("-", "/", "./", "~/"), span[0]):
            yield span


def _value(match: re.Match[str], text: str) -> Span | None:
    groups = match.groupdict()
    group = next(name for name in _VALUE_GROUPS if groups.get(name))
    start, end = match.span(group)
    if group == "bare":  # it ends before the sentence's punctuation, or before the next parameter
        end = start + len(re.split(r"(?i)[;&][a-z_]{2,24}=|[,.;:)\]}\\]{0,8}$", match[group], maxsplit=1)[0])
    return (start, end) if end - start >= 3 and not _NO_SECRET.match(text[start:end]) else None


def _is_password(match: re.Match[str], value: str, end: int) -> bool:
    """False for code, a count, or the next words of a sentence."""
    groups = match.groupdict()
    looks_generated = bool(re.search(r"[A-Za-z]", value) and re.search(r"\d|\w[$&!@#%^*]+\w", value))
    if groups.get("prose"):
        in_sql = groups["prose"] == " " and groups["single"] and match[0].startswith("password")
        return bool(in_sql or (looks_generated and len(value) >= 8 and not _CODE.match(value)))
    if match[0].startswith(("token", "credential")) and not looks_generated and len(value) < 16:
        return False  # a lexer's token, or a mode
    if not groups.get("bare"):
        return not groups.get("sign") or value.count(" ") < 2 or match[0].startswith("passphrase")
    if _CODE.match(value) or (value.isdigit() and len(value) < 4):
        return False
    if looks_generated and not re.fullmatch(r"[a-z]+(?:_[a-z]+)+\d?|u?(?:int|float)\d+", value):
        return True
    sign, after = groups.get("sign") or ":", match.string[end : end + 1] or "\n"
    if sign == "=":
        return after not in ",)"
    is_name = "_" in value or value[0].isupper() or re.search("(?i)pass|secret|token|key", value)
    return ":" in sign and not is_name and after in "\r\n`"
