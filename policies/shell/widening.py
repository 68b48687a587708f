"""When approving one use of a program may stand for its other uses."""

import posixpath
import re

from policies import grants
from policies.effects import COMPUTED
from policies.programs import Effect, Program
from policies.shell import hosts
from policies.shell.context import Call, Context
from policies.shell.knowledge import built_in, usual_name

_DESTRUCTIVE = re.compile(
    r"(?<![a-z])(rm|rmdir|rmtree|del|delete|remove|unlink|erase|destroy|drop|purge|prune|wipe|nuke|shred|clean"
    r"|clear|reset|revert|restore|rollback|truncate|flush(all|db)?|force|hard|overwrite|discard|downgrade|undo"
    r"|deploy|publish|push|upload|rf|fr)(?![a-z])",
    re.I,
)
_FILE = re.compile(r"[\w./+-]*\.[A-Za-z]\w{0,5}")
# Their data says "work" or "read", and only their arguments say what they would do.
_OPEN_ENDED = re.compile(
    r"(ba|z|da|k)?sh|eval|source|python|node|perl|ruby|php|awk|sed|find|xargs|rsync|mv|dd|rimraf"
)
_ENDS_HERE = ("read", "work", "system", "privilege", "secret", "kill", "listen", "cache")
_MAX_WORDS = 400


def program_grant(call: Call, title: str, effect: Effect) -> tuple[str, ...]:
    """For a known program whose data says `remember`, and which judges any command that it runs."""
    options = [word for word in call.args if word.startswith("-") and word not in ("-rf", "-fr")]
    if any(map(_DESTRUCTIVE.search, options)):
        return ()
    return (
        grants.named("install packages with", call.name)
        if effect == "install"
        else grants.named("run", title)
    )


def unknown_program(context: Context, call: Call, title: str) -> None:
    """Nothing is known of what it does with its arguments, so any sign of harm keeps the grant exact."""
    plain = _looks_plain(context, call, title)
    context.add("unknown-program", title, grants=grants.named("run", title) if plain else ())


def downloaded_program(context: Context, call: Call) -> None:
    """Leave to reach a registry is not leave to run a tool from it that says it will destroy something."""
    if any(_DESTRUCTIVE.fullmatch(word.lstrip("-")) for word in (*call.name.split("-"), *call.args[:2])):
        context.add("unknown-program", call.name)


def _looks_plain(context: Context, call: Call, title: str) -> bool:
    text = " ".join((*call.args, call.stdin.replace(COMPUTED, "")))
    words = re.findall(r"""[^\s'"`;&|()<>=,]+""", text)
    urls = [word for word in words if hosts.URL.match(word) and hosts.is_address(word)]
    if urls and context.rules.preset == "balanced":
        hosts.reach(context, call, urls[:_MAX_WORDS])
    return (
        COMPUTED not in text
        and len(words) <= _MAX_WORDS
        and not _DESTRUCTIVE.search(posixpath.basename(title))
        and not any(_is_warning(context, word) for word in words if word not in urls)
    )


def _is_warning(context: Context, word: str) -> bool:
    if hosts.is_address(word):
        return not hosts.is_own(context, word)
    if _FILE.fullmatch(word):
        return False
    name = usual_name(posixpath.basename(word), {})
    return bool(_DESTRUCTIVE.search(word)) or bool(_OPEN_ENDED.fullmatch(name)) or _can_harm(built_in(name))


def _can_harm(program: Program | None) -> bool:
    """Whether a word is a program that a wrapper could run to destroy work or to use the network."""
    if program is None:
        return False
    effects = (program.effect, *program.flags)
    harmful = bool(program.hosts) or "delete" in program.operands or any(e not in _ENDS_HERE for e in effects)
    return harmful or any(map(_can_harm, program.subcommands.values()))
