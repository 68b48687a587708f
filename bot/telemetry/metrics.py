"""The bot's measurements. Labels come from short fixed lists, never from a person, repository or command."""

from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Literal, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from agent.messages import Usage
from bot.config import Settings
from bot.telemetry.traces import Span, Tracer, tracing_is_on
from policies.actions import action_types

GivenUp = Literal["message", "wait", "event", "workspace"]

_WORK_SECONDS = (0.05, 0.25, 1, 2.5, 5, 15, 30, 60, 120, 300, 900, 1800)
_HUMAN_SECONDS = (5, 15, 30, 60, 120, 300, 900, 3600, 4 * 3600, 24 * 3600)
_MOST_TOOL_NAMES = 100


class Telemetry:
    """Metrics in a registry of its own, and spans. `settings` gives the secrets to keep out of spans."""

    CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self, settings: Settings | None = None) -> None:
        self._tracer = Tracer(settings.secrets() if settings else ()) if tracing_is_on() else None
        self._registry = registry = CollectorRegistry()
        self._tool_names: set[str] = set()
        ProcessCollector(registry=registry)
        disable_created_metrics()  # type: ignore[no-untyped-call]  # they double the series, and nobody reads them

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"sayso_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"sayso_{name}", meaning, buckets=buckets, registry=registry)

        self._events = counter("events_total", "Events received from Slack.", "kind")
        self._runs = counter("runs_total", "Runs that ended.", "status")
        self._run_cards = histogram("run_cards", "Cards raised in a run.", (0, 1, 2, 3, 5, 10, 20))
        self._run_steps = histogram("run_steps", "Model calls in a run.", (1, 2, 5, 10, 20, 50, 100, 200))
        self._run_cost = histogram("run_cost_usd", "A run's cost.", (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10))
        self._cards = counter("cards_total", "Cards raised.", "kind")
        self._decisions = counter("decisions_total", "Cards decided or retired.", "status")
        self._decision_time = histogram("decision_seconds", "From a card to its click.", _HUMAN_SECONDS)
        self._model_calls = counter("model_calls_total", "Model calls.", "status")
        self._model_time = histogram("model_call_seconds", "A model call's duration.", _WORK_SECONDS)
        self._tokens = counter("model_tokens_total", "Tokens used.", "kind")
        self._cost = counter("model_cost_usd_total", "Model cost, where the price is known.")
        self._tool_calls = counter("tool_calls_total", "Tool calls.", "tool", "status")
        self._tool_time = histogram("tool_call_seconds", "A tool call's duration.", _WORK_SECONDS)
        self._mutations = counter("mutations_total", "Mutations, by outcome.", "kind", "status")
        self._active = Gauge("sayso_active_runs", "Runs that this process is working on.", registry=registry)
        self._delays = counter("delays_total", "Waits for a service that failed or was busy.", "service")
        self._given_up = counter(
            "given_up_total", "Messages, waits and workspaces that were given up.", "what"
        )
        self._overruns = counter("sandbox_overruns_total", "Times that a sandbox passed a limit.", "limit")
        self.disk_free = Gauge("sayso_disk_free_bytes", "Free space where SAYSO_HOME is.", registry=registry)
        self.slack_connected = Gauge(
            "sayso_slack_connected", "0 while the socket is down or the token is refused.", registry=registry
        )
        # Prometheus sees no increase in a series that is born at 1, so an alert would miss the first failure.
        for kind, status in product(action_types(), ("succeeded", "failed", "unknown")):
            self._mutations.labels(kind, status)
        self._model_calls.labels("failed")
        for what in get_args(GivenUp):
            self._given_up.labels(what)

    def render(self) -> bytes:
        """The body of `/metrics`, of type `CONTENT_TYPE`."""
        return generate_latest(self._registry)

    def event_received(self, kind: str) -> None:
        self._events.labels(kind).inc()

    def active_run(self) -> AbstractContextManager[None]:
        """Counts a run as active while the block lasts."""
        return self._active.track_inprogress()

    def run_ended(self, status: str, cards: int, steps: int, cost_usd: float | None = None) -> None:
        self._runs.labels(status).inc()
        self._run_cards.observe(cards)
        self._run_steps.observe(steps)
        if cost_usd is not None:
            self._run_cost.observe(cost_usd)

    def card_raised(self, kind: str) -> None:
        self._cards.labels(kind).inc()

    def decision(self, status: str, seconds: float) -> None:
        self._decisions.labels(status).inc()
        if status in ("approved", "denied"):  # an expiry says nothing of how fast people answer
            self._decision_time.observe(max(seconds, 0))

    def model_call(self, usage: Usage | None, seconds: float | None = None) -> None:
        """`usage` is None for a call that failed."""
        status = "failed" if usage is None else "unpriced" if usage.cost_usd is None else "succeeded"
        self._model_calls.labels(status).inc()
        if seconds is not None:
            self._model_time.observe(seconds)
        if usage is not None:
            self._cost.inc(usage.cost_usd or 0)
            self._tokens.labels("input").inc(usage.input_tokens)
            self._tokens.labels("output").inc(usage.output_tokens)
            self._tokens.labels("cache_read").inc(usage.cache_read_tokens)
            self._tokens.labels("cache_write").inc(usage.cache_write_tokens)

    def tool_call(self, tool: str, status: str = "succeeded", seconds: float | None = None) -> None:
        # A model can make up any number of names, and each would be a series for ever.
        if len(self._tool_names) < _MOST_TOOL_NAMES and len(tool) <= 64:
            self._tool_names.add(tool)
        self._tool_calls.labels(tool if tool in self._tool_names else "other", status).inc()
        if seconds is not None:
            self._tool_time.observe(seconds)

    def mutation(self, kind: str, status: str) -> None:
        self._mutations.labels(kind, status).inc()

    def delayed(self, service: str) -> None:
        self._delays.labels(service).inc()

    def gave_up(self, what: GivenUp) -> None:
        self._given_up.labels(what).inc()

    def sandbox_overran(self, limit: str) -> None:
        self._overruns.labels(limit).inc()

    def span(self, name: str, /, **attributes: object) -> AbstractContextManager[Span]:
        """Spans opened inside the block, also across `await`, become this one's children."""
        return self._tracer.span(name, attributes) if self._tracer else nullcontext(Span())

    def close(self) -> None:
        """Sends the last spans. Blocks for a few seconds if the collector is down."""
        if self._tracer:
            self._tracer.close()
