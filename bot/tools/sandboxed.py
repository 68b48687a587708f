"""The tools that work in the sandbox, each call put to the policy first."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from agent.errors import SandboxLost
from agent.loop import Allow, Decision, Refuse
from agent.skills import Skills
from agent.tools import ToolOutput, sandbox_tools
from agent.tools.function import Signature
from bot.chat.cards import Exhibit, Question
from bot.chat.messages import Message
from bot.gate.mutation import Evidence, PlainMutation, Unknowable
from bot.gate.stop import Interrupted, Stopped
from bot.store.tables import Permit
from bot.tools.call import Call, Proposal
from bot.tools.guides import with_guides
from bot.tools.kind import Arguments, Tool
from bot.tools.network import blocked_lines, granted_network, loopback_lines, private_addresses, with_network
from bot.tools.restore import between_checkpoints
from bot.workspace.box import Box
from bot.workspace.provisioning import Provisioning
from policies import Ask, Verdict, decide_tool, verdicts
from policies.actions import Action, Bash, McpCall, Network
from policies.grants import describe

RUNS_CODE = ("bash", "python")
REPEATABLE = ("read", "glob", "grep", "attach", "use_skill")
UNKNOWN = (
    "The outcome is unknown: this was interrupted, and was not run again. It may have done all, "
    "some or none of its work. Check before you repeat it."
)
FOR_THIS_RUN = (("approve", "Approve once"), ("approve_run", "Approve for this run"))


@dataclass
class RunTool(PlainMutation):
    """It has succeeded if it ran; how it went is its `exit_code`. `output` is kept for the model."""

    action: Bash | McpCall
    run: Callable[[], Awaitable[ToolOutput]]
    output: ToolOutput | None = None

    async def apply(self) -> Evidence:
        try:
            self.output = await self.run()
        except SandboxLost as error:
            raise Unknowable(f"The sandbox died while it ran: {error}") from error
        return dict(self.output.facts) or {"is_error": self.output.is_error}

    async def find(self) -> Evidence | None:
        raise Unknowable("Sayso restarted while it was running.")


class SandboxTool(Tool):
    needs_repository = False

    async def execute(self, call: Call, box: Box, arguments: Arguments) -> ToolOutput:
        """Stop kills it."""
        try:
            async with call.active.interrupt.during(repeatable=False):
                output = await self.in_sandbox(call, box, arguments)
        except Interrupted:
            raise Stopped(
                "The run was stopped, and this was killed with everything that it had started."
            ) from None
        notes = blocked_lines(box.egress)
        if self.name in RUNS_CODE and call.active.workspace.has_proxy:
            notes += loopback_lines(self._action(box, arguments).command, output)
        output = replace(output, text="\n".join([output.text, *notes]))
        return await with_guides(call.active, arguments, output)

    async def in_sandbox(self, call: Call, box: Box, arguments: Arguments) -> ToolOutput:
        timeout = call.active.policy.limits.command_timeout.total_seconds()
        if (self.name, timeout) not in box.tools:  # building one costs more than a short command does
            box.tools[self.name, timeout] = sandbox_tools(box.sandbox, [self.name], max_timeout=timeout)[
                self.name
            ]
        return await box.tools[self.name, timeout].run(arguments)

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        box, was_proposed = await call.active.box(), bool(await call.permits())
        if call.resumed and not was_proposed and self.name not in REPEATABLE:
            await call.settle("The command that it was for was interrupted.")
            return Refuse(await _unknown(call, self.name))  # it began unasked, whatever the verdict is now
        provisioning = Provisioning(call.active.workspace, call.active.interrupt)
        await call.active.patiently(partial(provisioning.before_tool, box, runs_code=self.name in RUNS_CODE))
        verdict = await self._verdict(call, box, arguments)
        if isinstance(verdict, verdicts.Refuse):
            return await refuse(call, verdict)
        if was_proposed or isinstance(verdict, Ask):
            return await call.authorise(partial(self._propose, call, self._action(box, arguments), verdict))
        await call.mark_started()
        return Allow()

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        box = call.active.workspace.box
        run = execute = partial(self.execute, call, box, arguments)
        command, network = next(iter(call.approved), None), call.approved[1:]
        if command:
            execute = partial(between_checkpoints, call.active, command, execute)
            run = partial(
                run_approved, call, command, RunTool(self._action(box, arguments), execute), self.name
            )
        if command and command.state != "authorised":  # it will not run now, so nothing is opened for it
            network = []
        elif self.name in RUNS_CODE:
            network += await granted_network(call)
        output = await with_network(call, network, box.egress, partial(self._explained, call, run))
        if command or network:
            await call.settle()
        return output

    async def _explained(self, call: Call, run: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
        try:
            return await run()
        except SandboxLost:
            return ToolOutput(await _unknown(call, self.name), is_error=True)
        except Stopped as stopped:
            return ToolOutput(str(stopped), is_error=True)

    async def _verdict(self, call: Call, box: Box, arguments: Arguments) -> Verdict:
        sandbox = box.sandbox
        rules = call.active.policy.rules(sandbox.contained)
        if call.active.workspace.pool.backend == "coder":  # it may be someone's own machine
            rules = replace(rules, private_sandbox=False)
        if hosts := call.active.grants.hosts:
            rules = replace(rules, network_allow=(*rules.network_allow, *hosts))
        # In a thread, since even a short command can expand to a great deal.
        decide = partial(decide_tool, self.name, arguments, workspace=sandbox.workdir, tmpdir=sandbox.tmpdir)
        verdict = await asyncio.to_thread(decide, rules=rules)
        hosts = verdict.hosts if isinstance(verdict, Ask) and call.active.workspace.has_proxy else ()
        if closed := private_addresses(
            hosts
        ):  # a card would be in vain: the proxy refuses them, and says why
            rules = replace(rules, network_allow=(*rules.network_allow, *closed))
            return await asyncio.to_thread(decide, rules=rules)
        return verdict

    def _action(self, box: Box, arguments: Arguments) -> Bash:
        text = arguments["command" if self.name == "bash" else "code"] if self.name in RUNS_CODE else None
        return Bash(
            text or json.dumps(arguments, indent=1, ensure_ascii=False), box.sandbox.workdir, self.name
        )

    async def _propose(self, call: Call, action: Bash, verdict: Verdict) -> Proposal:
        assert isinstance(verdict, Ask)
        hosts = verdict.hosts if call.active.workspace.has_proxy else ()
        actions: tuple[Action, ...] = (action, Network(hosts)) if hosts else (action,)
        shown = {"rules": [reason.rule for reason in verdict.reasons], "grants": list(verdict.grants)}
        if authority := call.active.grants.covering(action, hosts, verdict.grants):
            return Proposal(actions, authority, shown=shown)
        heading, label, file = {
            "bash": ("Run this command?", "Command", "command.sh"),
            "python": ("Run this Python code?", "Code", "code.py"),
        }.get(action.tool, (f"Allow this use of {action.tool}?", "Arguments", "arguments.json"))
        exhibits = [Exhibit(f"{label}, in {action.cwd}", action.command, file)]
        if hosts:
            exhibits.append(Exhibit("Hosts that it may reach while it runs", "\n".join(hosts), "hosts.txt"))
        exhibits.append(
            Exhibit("If approved for this run, I may also", describe(verdict.grants), "grants.txt")
        )
        reasons = tuple(dict.fromkeys(reason.sentence for reason in verdict.reasons))
        question = Question("command", heading, action.command, reasons, (), tuple(exhibits), FOR_THIS_RUN)
        return Proposal(actions, question, shown=shown)


class Builtin(SandboxTool):
    """One of the `agent` package's."""

    def __init__(self, signature: Signature) -> None:
        self.name, self._signature = signature.spec.name, signature

    @property
    def signature(self) -> Signature:
        return self._signature


class UseSkill(Builtin):
    def __init__(self, skills: Skills) -> None:
        super().__init__(Signature(skills.use_skill, supplied=["sandbox", "has_python_tool"]))
        self.skills = skills

    async def in_sandbox(self, call: Call, box: Box, arguments: Arguments) -> ToolOutput:
        return await self.skills.use_skill(arguments["name"], box.sandbox)


async def refuse(call: Call, verdict: verdicts.Refuse) -> Refuse:
    """Also what was approved is refused, if the policy has changed since."""
    refusal = " ".join(["Refused.", *(reason.sentence for reason in verdict.reasons)])
    if call.resumed:
        await call.settle(refusal)
    return Refuse(refusal)


async def run_approved(call: Call, permit: Permit, mutation: RunTool, tool: str) -> ToolOutput:
    permit = await call.perform(permit, mutation)
    if mutation.output:
        return mutation.output
    if permit.state == "succeeded":
        return ToolOutput(
            f"It ran, and its output was lost in a restart. On record: {json.dumps(permit.evidence)}"
        )
    return ToolOutput(
        await _unknown(call, tool) if permit.state == "unknown" else permit.evidence["error"], is_error=True
    )


async def _unknown(call: Call, tool: str) -> str:
    call.active.workspace.recheck()
    notice = f":warning: A `{tool}` call was interrupted, so its outcome is unknown. I have not run it again."
    async with call.active.change() as change:
        await call.active.outbox.put(change, f"unknown:{call.key}", Message("notice", notice))
    return UNKNOWN
