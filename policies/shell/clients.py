"""Clients of a server. One that talks only to the sandbox's own loopback does ordinary work."""

import re

from policies.effects import COMPUTED, PLAIN
from policies.programs import Program
from policies.shell import hosts
from policies.shell.context import Call, Context
from policies.shell.options import Arguments

_HOST_VARIABLE = re.compile(r"PG(HOST|HOSTADDR|SERVICE)|[A-Z_]*(_HOST|_ENDPOINTS?|DATABASE_URL|DB_URL|_URI)")
_HOST_SETTING = re.compile(r"\b(?:host|hostaddr|service|server)=([^\s;&]+)", re.I)
_WIPES = re.compile(
    r"\bdrop\s+(table|database|schema|keyspace)\s+(?!if\s+exists)|\btruncate\s+[\w\"`]|\bflush(all|db)\b"
    r"|\bdelete\s+from\s+[^\s;]++\s*+(;|$)|\.drop(Database)?\(|\.deleteMany\(\{\s*\}\)|^drop$",
    re.I | re.M,
)
_SHELL_ESCAPE = re.compile(r"(?:\\!|^\s*system\s|\\[ogw]\s*\|)\s*(.+)|\bprogram\s+'([^']+)'", re.I | re.M)


def stays_inside(context: Context, call: Call, program: Program, arguments: Arguments) -> bool:
    """A client that is given no host uses the local one."""
    if not context.private:
        return False
    roles = arguments.roles(program)
    named = [word for role, word in roles if role in ("host", "url")]
    named += [value for name, value in context.variables.items() if _HOST_VARIABLE.fullmatch(name)]
    for role, word in roles:
        if role in ("text", "name"):
            named += _HOST_SETTING.findall(word)
            if hosts.is_address(word) or (word in arguments.operands and word.startswith((COMPUTED, PLAIN))):
                named.append(word)
    ports = [word for role, word in roles if role == "port"] or [context.variables.get("PGPORT", "")]
    port = int(ports[-1]) if re.fullmatch(r"[0-9]{1,5}", ports[-1]) else program.port
    # A path is a unix socket.
    remote = [re.sub(r"^jdbc:|(?<=://)(?=/)", lambda m: "" if m[0] else "localhost", word) for word in named]
    remote = [word for word in remote if not word.startswith(("/", "./"))] or ["localhost"]
    return all(hosts.is_own(context, word, port) for word in remote)


def judge_queries(context: Context, call: Call, program: Program, arguments: Arguments) -> None:
    """What is sent to a local server can still wipe its data, or run a shell command."""
    context.add("runs-code", call.name)
    queries = [word for role, word in arguments.roles(program) if role == "query"]
    if not queries and "query" not in (*program.operands, *program.values):
        return
    text = "\n".join((*queries, call.stdin))
    for escape in _SHELL_ESCAPE.finditer(text):
        context.child_script(escape[1] or escape[2])
    if _WIPES.search(re.sub(r"'[^']*+'", "''", text)):
        context.add("destroys-work", call)
