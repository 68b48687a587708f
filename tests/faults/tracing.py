"""Naming each call that the bot makes, so that the same call can be found again in another job."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from bot.demo.standins.faults import Call, Faults
from bot.demo.standins.slack.records import buttons_in
from tests.faults.jobs import NAME

LIVE_PROGRESS = "chat.update progress"  # how many of these there are depends on timing


@dataclass(frozen=True)
class Step(Call):
    """A call, as the `nth` with its label in its job."""

    job: str | None
    label: str
    nth: int
    request: web.Request

    @property
    def is_awaited(self):
        return self.request.transport is not None and not self.request.transport.is_closing()


@dataclass(frozen=True)
class Boundary:
    label: str
    nth: int
    after: bool

    def __str__(self):
        return f"{'after' if self.after else 'before'} {self.label} #{self.nth}"


@dataclass
class TooEarly(Exception):
    response: web.StreamResponse


class Tracing(Faults):
    """The fault injector, whose `calls` and `when` filters get `Step`s. Set `world` before the first call."""

    def __init__(self):
        super().__init__()
        self.world = None
        self.traced = 0
        self._counts = Counter()

    def steps(self, job):
        return [step for step in self.calls if step.job == job]

    def boundaries(self, job):
        steps = (step for step in self.steps(job) if step.label != LIVE_PROGRESS or step.nth == 1)
        return [Boundary(step.label, step.nth, after) for step in steps for after in (False, True)]

    def hold_at(self, job, boundary):
        def is_there(step):
            return (step.job, step.label, step.nth) == (job, boundary.label, boundary.nth)

        return self.hold("*", after=boundary.after, when=is_there)

    async def serve(self, request, call, effect, refusal):
        named = NAME.search(await self._subject(request, call))
        job, label = named and named.group().lower(), self._label(call)
        self._counts[job, label] += 1
        self.traced += bool(job)
        step = Step(call.service, call.route, call.arguments, job, label, self._counts[job, label], request)
        strikes_left = {fault: fault.times for fault in self.planted if fault.after}
        checked = partial(self._unless_too_early, effect, strikes_left)
        try:
            return await super().serve(request, step, checked, refusal)
        except TooEarly as refused:
            self._counts[job, label] -= 1
            self.calls[:] = [each for each in self.calls if each is not step]
            return refused.response

    async def _unless_too_early(self, effect, strikes_left):
        """A pull request refused because its branch is late is no step, and a fault waits for its repeat."""
        claimed = [fault for fault, times in strikes_left.items() if fault.times != times]
        response = await effect()
        if response.status != 422 or "already exists" in response.text:
            return response
        for fault in claimed:
            fault.times += 1
        raise TooEarly(response)

    async def _subject(self, request, call):
        if call.service == "model":
            return (await request.read()).decode()
        if call.route == "file upload":
            return self.world.slack.files[call.arguments["file"]].name
        if call.route in ("DELETE /installation/token", "POST /graphql"):
            bearer = request.headers["Authorization"].split()[-1]
            return str([token.repositories for token in self.world.github.tokens if token.value == bearer])
        return str(dict(call.arguments))

    def _label(self, call):
        arguments = call.arguments
        if call.route == "chat.postMessage":
            return f"{call.route} {arguments['metadata']['event_type'].removeprefix('sayso_')}"
        if call.route == "chat.update":
            kind = next(each.kind for each in self.world.slack.messages if each.ts == arguments["ts"])
            is_last = kind == "sayso_progress" and "stop" not in buttons_in(arguments["blocks"])
            return f"{call.route} {'last ' * is_last}{kind.removeprefix('sayso_')}"
        return call.route.replace("/repos/{owner}/{repo}", "repo")
