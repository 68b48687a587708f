"""`CliAgent`: Claude Code or Codex in a sandbox, behind `generate` and `stream`."""

import asyncio
import posixpath
import secrets
from dataclasses import replace
from typing import Any

import acp

from agent.base import Approve, Job, decide
from agent.coder.client import Coder, budget_spent, is_about_budget
from agent.errors import AgentError
from agent.events import Listener
from agent.loop import Pause, Refuse
from agent.messages import UserMessage, unanswered
from agent.remote.cli.endpoints import at_gateway, at_vendor
from agent.remote.cli.lines import JsonLines
from agent.remote.cli.programs import PROGRAMS, Setting
from agent.remote.cli.relay import ModelRelay
from agent.remote.cli.session import Question, Session
from agent.remote.cli.transcript import Transcript
from agent.remote.errors import CliError, TurnTimeout
from agent.remote.turns import Deadline, WantedOutput, halted, paused, prompt_of, result_of
from agent.result import Result
from agent.sandboxed import DESTROYED, SandboxedAgent
from agent.sandboxes.base import Sandbox

# Looks in the working folder and, inside a repository, in each folder up to its root.
FIND_IN_PROJECT = """
    found= seen= start=$PWD
    until [ "$PWD" = "$seen" ]; do
        seen=$PWD
        [ -z "$found" ] && [ -e "$NAME" ] && found=$PWD/$NAME
        [ -e .git ] && break
        cd ..
    done
    [ -e .git ] || [ "$found" = "$start/$NAME" ] || found=
    printf %s "$found"
"""
STOPS = {
    "cancelled": "The turn was cancelled, as Codex does when a call is refused.",
    "max_tokens": "The model reached its limit of tokens.",
    "max_turn_requests": "The program reached its limit of model calls.",
    "refusal": "The model declined to go on.",
}


class CliAgent(SandboxedAgent):
    """`program` is `claude-code` or `codex`. Each prompt continues the same session.

    `approve` sees what the program asks about, and nothing else. The model's key stays on this host.
    """

    def __init__(
        self,
        program: str,
        *,
        sandbox: Sandbox,
        model: str | None = None,
        instructions: str = "",
        approve: Approve | None = None,
        cwd: str | None = None,
        api_key: str | None = None,
        api_base: str | None = None,
        command: str | None = None,
        trust_project: bool = False,
        timeout: float = 900.0,
        coder: Coder | None = None,
    ) -> None:
        if (name := program.strip().lower().replace(" ", "-")) not in PROGRAMS:
            raise CliError(f"There is no CLI agent {program!r}. Choose from: {', '.join(PROGRAMS)}.")
        super().__init__(sandbox, cwd)
        self._program = PROGRAMS[name]
        model, wire = (model or "").strip(), self._program.wire
        self._coder = (coder or Coder()) if model.startswith("coder/") else None
        if self._coder:
            self._endpoint, self._model = at_gateway(self._coder, model.removeprefix("coder/"), wire, api_key)
        else:
            self._endpoint, self._model = at_vendor(wire, api_base, api_key), model.removeprefix(f"{wire}/")
        self._instructions, self._approve = instructions, approve
        self._command, self._timeout = command or self._program.command, timeout
        self._trust_project = trust_project
        self._relay = ModelRelay(self._endpoint)
        self._session: Session | None = None
        self._turn = asyncio.Lock()
        self._begun: tuple[Transcript, int] | None = None  # where the current run's messages start

    async def _destroy(self) -> None:
        try:
            await self._quit()
        finally:
            await self.sandbox.destroy()

    async def _run(self, job: Job, listener: Listener) -> Result[Any]:
        if self._turn.locked():
            raise CliError(
                "A CLI agent takes one turn at a time. Await the running one, or use another agent."
            )
        async with self._turn:
            self._begun = None
            return await self._runs.run(self._take_turn(job, listener)) or self._destroyed(job)

    def _destroyed(self, job: Job) -> Result[Any]:
        if not self._begun:
            return halted(job.messages, len(job.messages), DESTROYED)
        transcript, first = self._begun
        return halted(transcript.messages, first, DESTROYED)

    async def _take_turn(self, job: Job, listener: Listener) -> Result[Any]:
        if not isinstance(job.messages[-1], UserMessage):
            self._check_paused_at(job)
        try:
            return await self._converse(job, listener)
        except ConnectionError:
            ending = await self._session.lines.ending() if self._session else "it did not start"
            await self._quit()
            raise CliError(
                f"{self._program.title} ended unexpectedly ({ending}). Check that Node 22 and the npm "
                f"package {self._program.package} are in the sandbox and on its PATH."
            ) from None
        except acp.RequestError as error:
            raise await self._explain(error) from None
        except TurnTimeout as error:
            refusal = self._relay.refusal
            await self._stop_turn()
            if refusal:
                raise TurnTimeout(
                    f"{error} Its model last answered {refusal[0]}: {refusal[1][:400]}"
                ) from None
            raise
        except BaseException:
            self._runs.check()  # `destroy` ends the program, so its obedience is not waited for
            await self._stop_turn()
            raise

    async def _converse(self, job: Job, listener: Listener) -> Result[Any]:
        deadline = Deadline(self._timeout, self._program.title)
        wanted = WantedOutput(job.output) if job.output else None
        if isinstance(job.messages[-1], UserMessage):
            await self._stop_turn()  # a new prompt supersedes a paused call
            if not self._relay.alive:
                await self._quit()
        prompt = prompt_of(job.messages, fresh=self._session is None)
        session = self._session or await self._start(deadline)
        transcript = session.transcript
        transcript.listener, first = listener, len(transcript.messages)
        self._begun = transcript, first
        if prompt:
            session.prompt(replace(prompt, text=f"{prompt.text}\n\n{wanted.request}") if wanted else prompt)
        decided = {unanswered(job.messages)[0].id: job.decision} if job.decision else {}
        while True:
            async with deadline.ticking():
                heard = await session.listen()
            if isinstance(heard, Question):
                request = transcript.ask(heard.call)
                decision = decided.pop(request.id, None) or await decide(self._approve, request)
                if isinstance(decision, Pause):
                    return paused(result_of(transcript.messages, first), request, [request.id])
                if isinstance(decision, Refuse):
                    heard.answer("reject_once")
                    transcript.finish(request.id, decision.reason, is_error=True)
                elif heard.answer("allow_once"):
                    transcript.allow(request.id)
                continue
            result = result_of(transcript.messages, first)
            if heard != "end_turn":
                return replace(result, status="halted", reason=STOPS.get(heard, heard))
            answer = wanted.read([result.text]) if wanted else None
            if not isinstance(answer, str):
                return replace(result, output=answer)
            session.prompt(UserMessage(answer))

    async def _start(self, deadline: Deadline) -> Session:
        await self._wake()
        if self._approve and not self._trust_project:
            await self._check_project()
        try:
            async with deadline.ticking():
                self._relay = relay = ModelRelay(self._endpoint)
                await relay.open(self.sandbox)
                home = f"{self.sandbox.tmpdir}/cli-agent-{secrets.token_hex(4)}"
                setting = Setting(home, relay.url, relay.placeholder, self._model or None, self._instructions)
                launch = self._program.launch(setting)
                for name, text in launch.files.items():
                    await self.sandbox.upload(f"{home}/{name}", text.encode())
                process = await self.sandbox.spawn(self._command, cwd=self._folder, env=launch.env)
                self._session = Session(JsonLines(process))
                await self._session.open(self._folder, launch)
        except ConnectionError:
            raise  # the caller first asks the process why
        except BaseException:
            await self._quit()  # a session that is not in its asking mode must not be used
            raise
        return self._session

    async def _check_project(self) -> None:
        if name := self._program.project_settings:
            found = await self.sandbox.exec(FIND_IN_PROJECT, cwd=self._folder, env={"NAME": name})
            if found.stdout or found.exit_code:
                folder = found.stdout.decode(errors="replace") or name
                raise CliError(
                    f"{self._program.title} would obey {folder}, which can run commands without asking "
                    "`approve`. Remove it, or pass `trust_project=True`."
                )

    def _check_paused_at(self, job: Job) -> None:
        question = self._session.question if self._session and self._session.in_turn else None
        if not question or [question.call.tool_call_id] != [call.id for call in unanswered(job.messages)[:1]]:
            raise CliError(
                f"{self._program.title} is not waiting at the end of these messages: a paused call lasts "
                "only as long as its agent and its turn. Give a new prompt."
            )

    async def _stop_turn(self) -> None:
        if self._session and not await self._session.cancel():
            await self._quit()

    async def _quit(self) -> None:
        session, self._session = self._session, None
        try:
            if session:
                await session.close()
        finally:
            await self._relay.close()

    async def _explain(self, error: acp.RequestError) -> AgentError:
        if not (refusal := await self._relay.last_refusal()):
            detail = f"{error} {error.data}" if error.data else str(error)
            return CliError(
                f"{self._program.title} failed: {detail[:1000]}. Check its version and its model."
            )
        status, said = refusal[0], " ".join(refusal[1].split())[:400]
        if self._coder and status in (401, 403):
            if is_about_budget(said):
                return budget_spent(said, status)
            if await self._coder.token_is_bad():
                return self._coder.bad_token(status)
        return CliError(
            f"{self._program.title} could not call its model (HTTP {status}: {said}). "
            f"Check the model's name, the key, and {self._endpoint.url}."
        )

    @property
    def _folder(self) -> str:
        return posixpath.normpath(posixpath.join(self.sandbox.workdir, self._cwd))
