"""A recipe's `start`, and the other processes that run in a sandbox's background."""

import shlex
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agent.sandboxes import BackgroundProcess
from bot.workspace.environments.recipe import LOG_BYTES, Failure

if TYPE_CHECKING:
    from bot.workspace.backends import AnySandbox

START_PATIENCE = 60  # seconds
# Services keep writing to the log. A `start` that does not return is taken for one, and left running.
_START = """
bash -c {command} >>"$LOG" 2>&1 </dev/null &
for ((tick = 0; tick < {ticks}; tick++)); do
    kill -0 $! 2>/dev/null || {{ wait $! || {{ code=$?; tail -c {log_bytes} "$LOG"; exit $code; }}; exit; }}
    sleep 0.05
done
"""


@dataclass
class Services:
    sandbox: "AnySandbox"
    _started: tuple[int, str | None] | None = None  # in which life of the sandbox, and by which command
    _own: set[int] = field(default_factory=set)

    async def start(self, command: str) -> Failure | None:
        """Once in each life of the sandbox, and again if all that it started has ended, as after Stop.

        If the command changes, what the old one started is ended.
        """
        if self._started == (self.sandbox.starts, command) and (
            not self._own or any(map(self.is_own, await self.sandbox.background()))
        ):
            return None
        if self._started and self._started[0] == self.sandbox.starts and self._own:
            await self.sandbox.end_background(self._own)
        self._own = set()
        result = None
        if command:
            before, log = await self.sandbox.background(), f"{self.sandbox.tmpdir}/start.log"
            script = _START.format(
                command=shlex.quote(command), ticks=START_PATIENCE * 20, log_bytes=LOG_BYTES
            )
            result = await self.sandbox.exec(
                f': >"$LOG"{script}', env={"LOG": log}, timeout=4 * START_PATIENCE
            )
            self._own = {each.pid for each in await self.sandbox.background()} - {each.pid for each in before}
        self._started = self.sandbox.starts, command
        if result and result.exit_code:
            return Failure("start", f"failed with exit code {result.exit_code}", Failure.log_of(result))
        return None

    def forget(self) -> None:
        """It is to run again before the next command, in place of what it started."""
        self._started = self._started and (self._started[0], None)

    def is_own(self, process: BackgroundProcess) -> bool:
        is_current = self._started is not None and self._started[0] == self.sandbox.starts
        return is_current and process.pid in self._own

    async def others(self) -> list[BackgroundProcess]:
        """The background processes that `start` will not bring back."""
        return [process for process in await self.sandbox.background() if not self.is_own(process)]
