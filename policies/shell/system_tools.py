"""System programs whose operands decide whether they only look."""

import re

from policies.effects import COMPUTED, PLAIN
from policies.programs import Program
from policies.shell.context import Call, Context
from policies.shell.options import split


def _kill(context: Context, call: Call, program: Program) -> str:
    targets = list(call.args)
    if targets and targets[0] in ("-0", "-l", "-L"):
        return COMPUTED
    if targets and targets[0].startswith("-") and len(targets) > 1:
        del targets[: 2 if targets[0] in ("-s", "-n") else 1]
    own = rf"%.*|[2-9]|[1-9]\d+|-?{PLAIN}(!|\w+|\(jobs\))|--"
    if context.private:
        # These three would end the sandbox itself.
        unwanted = any(target in ("-1", "0", "1") for target in targets)
    else:
        unwanted = not all(re.fullmatch(own, target) for target in targets)
    if unwanted:
        context.add("kills-processes", call)
    context.add("runs-code", "kill")
    return ""


def _ps(context: Context, call: Call, program: Program) -> str:
    if call.args and re.fullmatch(r"[auxwf]*e[auxwf]*", call.args[0]) and call.args[0] != "ef":
        context.add("reads-secrets", f"{call}, which prints each process's environment")
    return COMPUTED


def _ifconfig(context: Context, call: Call, program: Program) -> str:
    if len(split(program, call.args).operands) > 1:
        context.add("changes-system", call)
    return COMPUTED


HANDLERS = (("kill", _kill), ("ps", _ps), ("ifconfig", _ifconfig))
