"""Logs, metrics and traces. None holds a secret, and nothing is sent anywhere unless an endpoint is set."""

from bot.telemetry.logs import configure_logging
from bot.telemetry.metrics import Telemetry
from bot.telemetry.traces import Span

__all__ = ["Span", "Telemetry", "configure_logging"]
