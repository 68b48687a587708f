"""One masked stream on standard error, for our logs and every library's."""

import logging
import sys
import threading
from types import TracebackType
from typing import TextIO

import structlog
from structlog.typing import EventDict, Processor

from bot.config import Settings
from bot.telemetry.masking import mask_value

_OURS = ("agent", "bot", "github_ops", "policies")
# These add a handler of their own when they load, which would print their records unmasked.
_SELF_HANDLING = ("dbos", "LiteLLM", "LiteLLM Router", "LiteLLM Proxy")


def configure_logging(settings: Settings, stream: TextIO | None = None) -> None:
    """Call once, first. Ids bound with `structlog.contextvars` appear on every line."""
    stream = stream or sys.stderr
    secrets = settings.secrets()
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]

    def masked(_logger: object, _method: str, event: EventDict) -> EventDict:
        return {name: mask_value(name, value, secrets) for name, value in event.items()}

    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not stream.isatty())
    renderer: Processor = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(
            colors=stream.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    )
    handler = _Handler(stream)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, masked, renderer],
        )
    )
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.stdlib.PositionalArgumentsFormatter(),
            *shared,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    # Below warnings, libraries log whole requests: people's messages, prompts and links.
    library_level = max(level, logging.WARNING)
    logging.basicConfig(handlers=[handler], level=library_level, force=True)
    for name in _OURS:
        logging.getLogger(name).setLevel(level)
    for name in _SELF_HANDLING:
        logging.getLogger(name).filters = [_Divert(handler, library_level)]
    logging.captureWarnings(True)
    sys.excepthook = _log_crash
    threading.excepthook = lambda crash: _log_crash(crash.exc_type, crash.exc_value, crash.exc_traceback)


class _Handler(logging.StreamHandler[TextIO]):
    def handleError(self, record: logging.LogRecord) -> None:
        """The standard report of a bad log call prints the call's arguments, unmasked."""
        if not isinstance(sys.exception(), OSError) and not self.stream.closed:
            self.stream.write(f"A log call at {record.pathname}:{record.lineno} could not be formatted.\n")


class _Divert(logging.Filter):
    """Sends a logger's records to our handler instead of its own."""

    def __init__(self, handler: logging.Handler, level: int) -> None:
        super().__init__()
        self._handler, self._level = handler, level

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= self._level:
            self._handler.handle(record)
        return False


def _log_crash(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    if error is not None and not isinstance(error, SystemExit):
        logging.getLogger("bot").critical("Unhandled error", exc_info=(kind, error, trace))
