"""The tools that work in the sandbox, each call put to the policy first."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agent.errors import SandboxLost
from agent.loop import Request
from agent.tools.base import ToolOutput
from bot.errors import SaysoError
from bot.gate.kinds.command import RunTool
from bot.runs.calls import Answer, Call
from bot.runs.interrupts import Interrupted
from bot.runs.proposal import Exhibit, Intended, Question
from bot.runs.tools.grants import Grants, has_proxy, with_network
from bot.slack.blocks import Post, section
from bot.store.tables import Permit
from bot.workspace.pool import Box
from policies import Ask, Refuse, Verdict, decide_tool
from policies.actions import Action, Bash, Network

RUNS_CODE = ("bash", "python")
REPEATABLE = ("read", "glob", "grep", "attach", "use_skill")
UNKNOWN = (
    "The outcome is unknown: this was interrupted, and was not run again. It may have done all, "
    "some or none of its work. Check before you repeat it."
)
NOT_ALLOWED = "not an allowed host"  # the one reason of the proxy's that an approval removes
FOR_THIS_RUN = (("approve", "Approve once"), ("approve_run", "Approve for this run"))

Execute = Callable[[Mapping[str, Any]], Awaitable[ToolOutput]]


class Stopped(SaysoError):
    """Stop killed the call. The gate records that as its outcome."""


@dataclass(frozen=True)
class SandboxCall:
    call: Call
    request: Request
    execute: Execute
    box: Box
    grants: Grants

    async def answer(self) -> Answer:
        call, tool = self.call, self.request.name
        was_described = bool(await call.permits())
        if call.resumed and not was_described and tool not in REPEATABLE:
            await call.settle("The command that it was for was interrupted.")
            return await _unknown(call, tool)  # it began unasked, whatever the verdict would be now
        verdict = await self._decide()
        if isinstance(verdict, Refuse):
            return await refuse(call, verdict)
        if was_described or isinstance(verdict, Ask):
            return await call.gated(partial(self._describe, verdict), self._perform)
        await call.mark_started()
        network = await self._granted_network()
        output = await with_network(call, network, self.box.egress, self._run_unasked)
        if network:
            await call.settle()
        return output

    async def _decide(self) -> Verdict:
        sandbox, request = self.box.sandbox, self.request
        rules = self.call.active.policy.rules(sandbox.contained)
        if hosts := self.grants.hosts:
            rules = replace(rules, network_allow=(*rules.network_allow, *hosts))
        decide = partial(
            decide_tool,
            request.name,
            request.arguments,
            workspace=sandbox.workdir,
            rules=rules,
            tmpdir=sandbox.tmpdir,
        )
        return await asyncio.to_thread(decide)  # even a short command can expand to a great deal

    @property
    def _action(self) -> Bash:
        name, arguments = self.request.name, self.request.arguments
        text = arguments["command" if name == "bash" else "code"] if name in RUNS_CODE else None
        return Bash(
            text or json.dumps(arguments, indent=1, ensure_ascii=False), self.box.sandbox.workdir, name
        )

    async def _describe(self, verdict: Verdict) -> Intended:
        assert isinstance(verdict, Ask)
        action = self._action
        hosts = verdict.hosts if has_proxy(self.call.active) else ()
        actions: tuple[Action, ...] = (action, Network(hosts)) if hosts else (action,)
        if authority := self.grants.covering(action, hosts):
            return Intended(actions, authority)
        heading, label, file = {
            "bash": ("Run this command?", "Command", "command.sh"),
            "python": ("Run this Python code?", "Code", "code.py"),
        }.get(action.tool, (f"Allow this use of {action.tool}?", "Arguments", "arguments.json"))
        exhibits = [Exhibit(f"{label}, in {action.cwd}", action.command, file)]
        if hosts:
            exhibits.append(Exhibit("Hosts that it may reach while it runs", "\n".join(hosts), "hosts.txt"))
        reasons = tuple(dict.fromkeys(reason.sentence for reason in verdict.reasons))
        question = Question("command", heading, action.command, reasons, (), tuple(exhibits), FOR_THIS_RUN)
        return Intended(actions, question, shown={"rules": [reason.rule for reason in verdict.reasons]})

    async def _perform(self, permits: list[Permit]) -> ToolOutput:
        command, *network = permits
        if command.state != "authorised":  # it will not run now, so nothing is opened for it
            return await self._run_approved(command)
        self.call.active.check()
        network += await self._granted_network()
        return await with_network(self.call, network, self.box.egress, partial(self._run_approved, command))

    async def _granted_network(self) -> list[Permit]:
        return await self.grants.network_for(self.call) if self.request.name in RUNS_CODE else []

    async def _run_approved(self, permit: Permit) -> ToolOutput:
        mutation = RunTool(self._action, self._run)
        permit = await self.call.perform(permit, mutation)
        return mutation.output or await output_of(self.call, self.request.name, permit)

    async def _run_unasked(self) -> ToolOutput:
        try:
            return await self._run()
        except SandboxLost:
            return await _unknown(self.call, self.request.name)
        except Stopped as stopped:
            return ToolOutput(str(stopped), is_error=True)

    async def _run(self) -> ToolOutput:
        if self.request.name == "attach":  # it writes to Slack, which is never cut short
            return await self.execute(self.request.arguments)
        try:
            async with self.call.active.interrupt.during(repeatable=False):
                output = await self.execute(self.request.arguments)
        except Interrupted:
            raise Stopped(
                "The run was stopped, and this was killed with everything that it had started."
            ) from None
        if blocked := self.box.egress.take_blocked():
            return replace(output, text="\n".join([output.text, *_blocked_lines(blocked)]))
        return output


def _blocked_lines(blocked: Mapping[str, str]) -> list[str]:
    lines = [f"[Blocked connection to {target}: {reason}]" for target, reason in blocked.items()]
    if any(NOT_ALLOWED in reason for reason in blocked.values()):
        return [
            *lines,
            "[If the task needs a blocked host, call request_network for it, then run the command again.]",
        ]
    return [
        *lines,
        "[No approval can open that. Only an operator can, by listing the address in network.allow.]",
    ]


async def refuse(call: Call, verdict: Refuse) -> ToolOutput:
    """Also what was approved is refused, if the policy has changed since."""
    refusal = " ".join(["Refused.", *(reason.sentence for reason in verdict.reasons)])
    if call.resumed:
        await call.settle(refusal)
    return ToolOutput(refusal, is_error=True)


async def output_of(call: Call, tool: str, permit: Permit) -> ToolOutput:
    """What to tell the model when the gate has an outcome and there is no output."""
    if permit.state == "unknown":
        return await _unknown(call, tool)
    if permit.state == "failed":
        return ToolOutput(permit.evidence["error"], is_error=True)
    return ToolOutput(
        f"It ran, and its output was lost in a restart. On record: {json.dumps(permit.evidence)}"
    )


async def _unknown(call: Call, tool: str) -> ToolOutput:
    call.active.workspace.doubt()
    notice = f":warning: A `{tool}` call was interrupted, so its outcome is unknown. I have not run it again."
    async with call.active.change() as change:
        post = Post("notice", notice, [section(notice)])
        await call.active.services.outbox.put(change, f"unknown:{call.key}", post)
    return ToolOutput(UNKNOWN, is_error=True)
