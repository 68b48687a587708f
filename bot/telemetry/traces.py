"""Spans. OpenTelemetry is imported only when there is an endpoint to send them to."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from bot.telemetry.masking import mask_text, mask_value

if TYPE_CHECKING:
    from opentelemetry import trace

_MAX_ATTRIBUTE = 500
_EXPORT_SECONDS = 3


class Span:
    """A timed piece of work. With tracing off, it does nothing."""

    def __init__(self, span: "trace.Span | None" = None, secrets: Sequence[str] = ()) -> None:
        self._span, self._secrets = span, secrets

    def set(self, **attributes: object) -> None:
        """Adds what is known only once the work is under way."""
        if self._span is None:
            return
        for name, value in attributes.items():
            if (safe := mask_value(name, value, self._secrets)) is not None:
                self._span.set_attribute(
                    name, safe if isinstance(safe, bool | int | float) else str(safe)[:_MAX_ATTRIBUTE]
                )


def tracing_is_on() -> bool:
    return bool(
        os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    )


class Tracer:
    """Has a provider of its own, so libraries' spans, which nobody masks, are not exported."""

    def __init__(self, secrets: Sequence[str]) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

        class Ids(RandomIdGenerator):
            """A run that resumes after a card, on any worker, goes on in the trace that it began."""

            run = ""

            def generate_trace_id(self) -> int:
                if not self.run:
                    return super().generate_trace_id()
                return int.from_bytes(hashlib.sha256(self.run.encode()).digest()[:16])

        service = {
            "service.name": os.environ.get("OTEL_SERVICE_NAME") or "sayso",
            "service.version": version("sayso"),
        }
        self._secrets = secrets
        self._ids = Ids()
        self._provider = TracerProvider(
            resource=Resource.create(service), id_generator=self._ids, shutdown_on_exit=False
        )
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=_EXPORT_SECONDS)))
        self._tracer = self._provider.get_tracer("sayso")

    @contextmanager
    def span(self, name: str, attributes: Mapping[str, object]) -> Iterator[Span]:
        from opentelemetry.trace import StatusCode

        self._ids.run = str(attributes.get("run") or "")
        # The SDK would record an error's message and traceback, unmasked.
        with self._tracer.start_as_current_span(
            mask_text(name, self._secrets), record_exception=False, set_status_on_exception=False
        ) as current:
            span = Span(current, self._secrets)
            span.set(**attributes)
            try:
                yield span
            except Exception as error:
                current.set_status(StatusCode.ERROR, type(error).__name__)
                raise

    def close(self) -> None:
        self._provider.shutdown()
