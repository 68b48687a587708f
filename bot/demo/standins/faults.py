"""One fault injector for all the stand-ins.

A fault is addressed by a route, or a glob over routes: a Slack method (`chat.postMessage`,
`file upload`, `file download`), a GitHub route (`POST /repos/{owner}/{repo}/pulls`, or just
`POST */pulls`), or `git refs`, `git fetch` and `git push`.

    faults.fail("chat.update", times=2)           # 503, nothing happens
    faults.drop("POST */pulls")                   # it happens, the answer is lost
    hold = faults.hold("git push", after=True)    # it happens, the answer waits
    await hold.reached()
    ...                                           # kill the caller
    hold.discard()
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from aiohttp import web

from bot.demo.standins.clock import until


@dataclass(frozen=True)
class Call:
    service: str
    route: str
    arguments: Mapping[str, Any]


Filter = Callable[[Call], object]


@dataclass(eq=False)
class Fault:
    route: str
    kind: Literal["answer", "drop", "hold"]
    after: bool
    """Whether the effect is applied first."""
    times: int | None = 1
    """How many calls it strikes; None for all of them."""
    skip: int = 0
    """How many matching calls pass first."""
    when: Filter | None = None
    status: int = 503
    error: str | None = None
    retry_after: int | None = None
    struck: list[Call] = field(default_factory=list)
    _ended: asyncio.Event = field(default_factory=asyncio.Event, repr=False)
    _discarded: bool = False

    async def reached(self, timeout: float = 60) -> Call:
        """Wait for a call to meet this fault; with `after`, its effect has been applied."""
        return (await until(lambda: self.struck, f"a call to {self.route}", timeout))[0]

    def release(self) -> None:
        """End the fault. A held call goes on, even if its caller has died meanwhile."""
        self._ended.set()

    def discard(self) -> None:
        """End the fault. A held call is cut off where it stands: held before its effect, it has none."""
        self._discarded = not self._ended.is_set() or self._discarded
        self._ended.set()

    def _claims(self, call: Call) -> bool:
        if self._ended.is_set() or self.times == 0 or not fnmatchcase(call.route, self.route):
            return False
        if self.when and not self.when(call):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self.times is not None:
            self.times -= 1
        return True

    async def _cuts_off(self, call: Call) -> bool:
        self.struck.append(call)
        if self.kind == "hold":
            await self._ended.wait()
            return self._discarded
        return self.kind == "drop"


class Faults:
    """Every method takes `times`, `skip` and `when`, as `Fault` describes them."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        """Every call that arrived, in order."""
        self.planted: list[Fault] = []

    def fail(self, route: str, status: int = 503, *, after: bool = False, **options: Any) -> Fault:
        """Answer with an HTTP error, or with `error="name"` in the service's own format."""
        return self._plant(Fault(route, "answer", after, status=status, **options))

    def rate_limit(self, route: str, retry_after: int = 1, **options: Any) -> Fault:
        return self.fail(route, 429, retry_after=retry_after, **options)

    def drop(self, route: str, *, after: bool = True, **options: Any) -> Fault:
        """Close the connection without an answer."""
        return self._plant(Fault(route, "drop", after, **options))

    def hold(self, route: str, *, after: bool = False, **options: Any) -> Fault:
        """Keep the call waiting until the fault is released or discarded."""
        return self._plant(Fault(route, "hold", after, **options))

    def clear(self) -> None:
        """End every fault, and cut off the calls that are held."""
        for fault in self.planted:
            fault.discard()

    async def serve(
        self,
        request: web.Request,
        call: Call,
        effect: Callable[[], Awaitable[web.StreamResponse]],
        refusal: Callable[[Fault], web.StreamResponse],
    ) -> web.StreamResponse:
        """Answer one call. `refusal` words an injected error as the service would."""
        self.calls.append(call)
        fault = next((fault for fault in self.planted if fault._claims(call)), None)
        if fault is None:
            return await effect()
        response = await effect() if fault.after else None
        if await fault._cuts_off(call):
            if request.transport:
                request.transport.abort()
            return web.Response(status=500)
        if fault.kind == "answer":
            response = refusal(fault)
            if fault.retry_after is not None:
                response.headers["Retry-After"] = str(fault.retry_after)
        return await effect() if response is None else response

    def _plant(self, fault: Fault) -> Fault:
        self.planted.append(fault)
        return fault
