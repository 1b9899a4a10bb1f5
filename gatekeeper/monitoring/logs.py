"""The gate's log: JSON lines for machines, or aligned text on a terminal, with secrets blanked out."""

import logging
from collections.abc import Callable
from typing import Any, TextIO

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

Logger = FilteringBoundLogger


def line_writer(stream: TextIO) -> Callable[[str], None]:
    """For the lines of another process's log. It takes the same lock as the stream's loggers, so no two lines mix."""
    logger = structlog.WriteLogger(stream)
    return lambda line: logger.msg(line.removesuffix("\n"))


def make_logger(stream: TextIO, redact: Callable[[str], str], as_json: bool, level: int = logging.INFO) -> Logger:
    """A logger of its own, so that nothing process-wide is changed."""

    def blank_secrets(_: Any, __: str, event: EventDict) -> EventDict:
        return {
            key: redact(value) if isinstance(value, str) else value for key, value in event.items() if value is not None
        }

    renderer: Processor = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(colors=stream.isatty(), sort_keys=False, repr_native_str=False)
    )
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso" if as_json else "%H:%M:%S", utc=as_json),
        structlog.processors.format_exc_info,
        blank_secrets,
        renderer,
    ]
    logger: Logger = structlog.wrap_logger(
        structlog.WriteLogger(stream), processors, structlog.make_filtering_bound_logger(level)
    ).bind()
    return logger
