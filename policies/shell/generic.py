"""Judges a program from its data alone."""

import re
from types import MappingProxyType
from typing import get_args

from policies import grants
from policies.effects import COMPUTED, PLAIN, is_literal
from policies.programs import Effect, Program, Role
from policies.shell import clients, files, hosts, widening
from policies.shell.context import Call, Context
from policies.shell.options import Arguments, split

_RULES = MappingProxyType(
    {
        "work": "runs-code",
        "cache": "changes-system",
        "listen": "network",
        "network": "network",
        "connect": "remote-change",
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
        "github": "use-github-tools",
        "publish": "use-publish",
    }
)
_OUTPUT_OPTION = re.compile(
    r"-o|--(out(put)?(-?(dir|file|path))?|prefix|target-dir|junit-?xml|basetemp|dest)", re.I
)
_SERVER_OPTION = re.compile(r"--(host|server|target|endpoint|(base-?)?url)", re.I)
_RISKY_TASK = re.compile(r"(^|[:_./-])(deploy|publish|push|upload|release$|(un)?install$)($|[:_.-]|[A-Z])")
_RUINOUS_TASK = re.compile(r"(^|[:_-])(destroy|nuke|wipe|drop|purge)($|[:_-])|db[:_-]reset|reset[:_-]db")
_HARMLESS_TASK = re.compile(r"(test|check|lint|build|verify|validate|pre)")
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


def report(context: Context, effect: Effect, subject: object, remembered: tuple[str, ...] = ()) -> None:
    if effect in ("cache", "listen", "kill") and context.private:
        effect = "work"
    if effect != "read":
        context.add(_RULES[effect], subject, grants=remembered)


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
        elif role == "write" and hosts.URL.match(word) and hosts.is_address(word):
            hosts.reach(context, call, [word])  # a converter that streams its output
        elif role == "write" or (role == "edit" and effect != "read"):
            files.write(context, word)
        elif role in ("read", "edit", "url") and word.startswith("file:"):
            files.read(context, re.sub(r"^file:(//)?", "", word))
        elif effect in ("work", "listen") and _is_remote_input(role, word):
            hosts.reach(context, call, [word])
        elif role in ("read", "edit") or (role == "url" and effect == "work"):
            files.read(context, word.rpartition("@")[2] if effect == "network" else word)


def _is_remote_input(role: Role, word: str) -> bool:
    """A converter takes a file or a URL. A browser, whose operand is a `url`, also takes a bare host."""
    return hosts.is_address(word) and (role == "url" or (role in ("read", "edit") and "://" in word))


def task(context: Context, name: str, subject: object) -> None:
    """A project's own task is ordinary work, unless its name says otherwise."""
    if "=" in name or _HARMLESS_TASK.match(name):
        return
    if _RUINOUS_TASK.search(name):
        context.add("destroys-work", subject)
    elif name == "install":
        if not (
            context.private and re.match(r"(mvn|gradle)w?\b", str(subject))
        ):  # into the home's repository
            context.add("changes-system", subject, grants=grants.named("run", "a project's install task"))
    elif _RISKY_TASK.search(name):
        context.add("changes-system" if "install" in name else "remote-change", subject)


def _report_call(
    context: Context, call: Call, program: Program, arguments: Arguments, effect: Effect, title: str
) -> None:
    described = (
        title if effect in ("work", "unknown", "github", "publish") else " ".join((title, *call.args[:20]))
    )
    roles = arguments.roles(program)
    urls = [word for role, word in roles if role == "url" or (role == "package" and "://" in word)]
    urls += [word for role, word in roles if role == "package" and re.match(r"git@|git(hub|lab):", word)]
    urls += [word for role, word in roles if role == "package" and not is_literal(word)]
    if effect == "work" and any(role == "package" and "@" in word for role, word in roles[:1]):
        effect = "install"  # as in `go run example.com/tool@v1`
    widens = program.remember and effect not in ("destroy", "hidden", "remote", "connect")
    remembered = widening.program_grant(call, title, effect) if widens else ()
    if effect == "connect" and clients.stays_inside(context, call, program, arguments):
        clients.judge_queries(context, call, program, arguments)
    elif effect in ("network", "install", "remote", "connect"):
        usual = () if effect == "install" and _urls(arguments) else program.hosts
        hosts.reach(
            context,
            described,
            urls,
            _RULES[effect],
            usual,
            remembered,
            proxied="" in arguments.get("--noproxy"),
        )
    elif effect == "unknown":
        widening.unknown_program(context, call, title)
    else:
        report(context, effect, described, remembered)
    if effect == "work":
        outputs = [value for option, _, value in arguments.values if _OUTPUT_OPTION.fullmatch(option)]
        outputs += [b for a, b in zip(call.args, call.args[1:], strict=False) if _OUTPUT_OPTION.fullmatch(a)]
        for output in outputs if not arguments.rest else ():
            files.write(context, output)
        for option, _, value in arguments.values:
            if _SERVER_OPTION.fullmatch(option) and hosts.URL.match(value) and hosts.is_address(value):
                hosts.reach(context, call, [value])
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
    inherited = {"hosts": subcommand.hosts or parent.hosts, "port": subcommand.port or parent.port}
    return subcommand.model_copy(update={**inherited, "values": values})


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
