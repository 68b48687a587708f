"""Judges a program from its data alone."""

import re
from types import MappingProxyType
from typing import get_args

from policies.effects import COMPUTED, PLAIN, is_literal
from policies.network import parse_host
from policies.programs import Effect, Program, Role
from policies.shell import files
from policies.shell.context import Call, Context
from policies.shell.options import Arguments, split

_RULES = MappingProxyType(
    {
        "work": "runs-code",
        "network": "network",
        "install": "installs-packages",
        "remote": "remote-change",
        "destroy": "destroys-work",
        "privilege": "privilege",
        "system": "changes-system",
        "git-config": "git-config",
        "kill": "kills-processes",
        "secret": "reads-secrets",
        "hidden": "hidden-command",
        "unknown": "unknown-program",
        "publish": "use-publish",
    }
)
_OUTPUT_OPTION = re.compile(
    r"-o|--(out(put)?(-?(dir|file|path))?|prefix|target-dir|junit-?xml|basetemp|dest)", re.I
)
_RISKY_TASK = re.compile(r"(^|[:_./-])(deploy|publish|push|upload|release$|(un)?install$)($|[:_.-]|[A-Z])")
_RUINOUS_TASK = re.compile(r"(^|[:_-])(destroy|nuke|wipe|drop|purge)($|[:_-])|db[:_-]reset|reset[:_-]db")
_HARMLESS_TASK = re.compile(r"(test|check|lint|build|verify|validate|pre)")
_URL = re.compile(r"[a-z][a-z0-9+]*://")
# Where a package manager is sent instead of its usual registry.
_REGISTRY_OPTIONS = "-i --index-url --default-index --registry"


def judge(context: Context, call: Call, program: Program, title: str = "") -> str:
    """`title` is the program's name with the subcommands seen so far."""
    title = title or call.name
    if only_describes_itself(call, program):
        return COMPUTED
    arguments = split(program, call.args)
    chosen = effect_of(program, arguments)
    roles = arguments.roles(program)
    subcommand = program.subcommands.get(arguments.rest[0]) if arguments.rest else None
    with context.subshell():
        for role, word in roles:
            if role == "directory":
                files.change_directory(context, word)
        if subcommand is not None:
            use(context, call, [(role, word) for role, word in roles if role != "url"], chosen)
            inherited = Call(call.name, (*_urls(arguments), *arguments.rest[1:]), call.stdin)
            if any(arguments.has(" ".join(flags)) for flags in program.flags.values()):
                report(context, chosen, title)
            return judge(context, inherited, _inherit(subcommand, program), f"{title} {arguments.rest[0]}")
        use(context, call, roles, chosen)
        if chosen == "unknown" and program.subcommands and arguments.operands:
            title += " " + arguments.operands[0]
        _report_call(context, call, program, arguments, chosen, title)
        if arguments.rest:
            return context.run(arguments.rest, call.stdin)
    return _output(call, program, arguments)


def only_describes_itself(call: Call, program: Program) -> bool:
    return len(call.args) == 1 and call.args[0] in ("--help", "--version", *program.version)


def effect_of(program: Program, arguments: Arguments) -> Effect:
    flagged = [effect for effect, flags in program.flags.items() if arguments.has(" ".join(flags))]
    if flagged:
        return max(flagged, key=get_args(Effect).index)
    if program.bare and not arguments.operands and not arguments.rest:
        return program.bare
    return program.effect


def report(context: Context, effect: Effect, subject: object) -> None:
    if effect != "read":
        context.add(_RULES[effect], subject)


def use(context: Context, call: Call, roles: list[tuple[Role, str]], effect: Effect) -> None:
    for role, word in roles:
        if role == "name":
            files.see(context, word)
        elif role == "shell":
            context.child_script(word, call.stdin)
        elif role == "delete" and effect != "read":
            files.delete(context, word, recursive=True)
        elif role == "task":
            task(context, word, call)
        elif role == "write" or (role == "edit" and effect != "read"):
            files.write(context, word)
        elif role in ("read", "edit"):
            if _URL.match(word) and effect == "work":
                network(context, call, [word])
            else:
                files.read(context, word.rpartition("@")[2] if effect == "network" else word)
        elif role == "url" and word.startswith("file:"):
            files.read(context, re.sub(r"^file:(//)?", "", word))


def task(context: Context, name: str, subject: object) -> None:
    """A project's own task is ordinary work, unless its name says otherwise."""
    if "=" in name or _HARMLESS_TASK.match(name):
        return
    if _RUINOUS_TASK.search(name):
        context.add("destroys-work", subject)
    elif _RISKY_TASK.search(name):
        context.add("changes-system" if "install" in name else "remote-change", subject)


def network(
    context: Context, subject: object, urls: list[str], rule: str = "network", usual: tuple[str, ...] = ()
) -> None:
    found = [_host(url) for url in urls]
    hosts = tuple(dict.fromkeys((*usual, *(host for host in found if host))))
    context.add(rule, subject, hosts, hosts_known=bool(hosts) and None not in found)


def _report_call(
    context: Context, call: Call, program: Program, arguments: Arguments, effect: Effect, title: str
) -> None:
    described = title if effect in ("work", "unknown", "publish") else " ".join((title, *call.args[:20]))
    roles = arguments.roles(program)
    urls = [word for role, word in roles if role == "url" or (role == "package" and "://" in word)]
    urls += [word for role, word in roles if role == "package" and not is_literal(word)]
    if effect == "work" and any(role == "package" and "@" in word for role, word in roles[:1]):
        effect = "install"  # as in `go run example.com/tool@v1`
    if effect in ("network", "install", "remote"):
        usual = () if effect == "install" and _urls(arguments) else program.hosts
        network(context, described, urls, _RULES[effect], usual)
    else:
        report(context, effect, described)
    if effect == "work":
        outputs = [value for option, _, value in arguments.values if _OUTPUT_OPTION.fullmatch(option)]
        outputs += [b for a, b in zip(call.args, call.args[1:], strict=False) if _OUTPUT_OPTION.fullmatch(a)]
        for output in outputs if not arguments.rest else ():
            files.write(context, output)
    # A computed word could be the very option that makes a reader write.
    can_do_more = program.flags or program.values.keys() & {"write", "shell"}
    if effect == "read" and can_do_more and any(word.startswith(COMPUTED) for word in arguments.operands):
        context.add("runs-code", f"{title} with arguments that are only known when it runs")


def _urls(arguments: Arguments) -> list[str]:
    given = _REGISTRY_OPTIONS.split()
    return [f"{option}={url}" for option, role, url in arguments.values if role == "url" and option in given]


def _inherit(subcommand: Program, parent: Program) -> Program:
    """A subcommand has its parent's hosts, and accepts the parent's options too."""
    own = {
        option for options in (*subcommand.values.values(), *subcommand.flags.values()) for option in options
    }
    values = dict(subcommand.values)
    for role, options in parent.values.items():
        values[role] = (*values.get(role, ()), *(option for option in options if option not in own))
    return subcommand.model_copy(update={"hosts": subcommand.hosts or parent.hosts, "values": values})


def _host(url: str) -> str | None:
    if "://" in url:
        url = re.split(r"[\s=@]", url.partition("://")[0])[-1] + "://" + url.partition("://")[2]
    elif remote := re.match(r"[\w.-]+@([\w.-]+)(:|$)", url):
        url = f"ssh://{remote[1]}"
    elif not re.match(r"[\w-]+(\.[\w-]+)+($|[:/])|localhost\b", url):
        return None
    try:
        return parse_host(url) if is_literal("/".join(url.split("/")[:3])) else None
    except ValueError:
        return None


def _output(call: Call, program: Program, arguments: Arguments) -> str:
    named = [word for role, word in arguments.roles(program) if role in ("read", "edit", "name")]
    if program.prints == "nothing":
        return ""
    if program.prints == "fact":
        return f"{PLAIN}({call.name})"
    if program.prints == "names":
        return "\n".join(word if files.has_wildcard(word) else word + "/**/*" for word in named or ["."])
    if named == ["/dev/null"]:
        return ""
    if named:
        return PLAIN + "pid" if all(word.endswith(".pid") for word in named) else COMPUTED
    if program.prints == "input" and not arguments.has("-c --bytes"):
        return call.stdin
    return COMPUTED if program.prints == "anything" else edited(call.stdin)


def edited(text: str) -> str:
    """File names that pass through a filter are taken to stay in their folder."""
    lines = text.split("\n")
    if COMPUTED in text or not all("*" in line or line.startswith(PLAIN) for line in lines):
        return COMPUTED
    return "\n".join(line.partition("*")[0] + "**/*" if "*" in line else line for line in lines)
