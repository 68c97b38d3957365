"""The server's own log: one JSON line on stderr for each event, with no applicant's values."""

import json
import logging
import traceback
from datetime import UTC, datetime

from loe_serve.service.runtime.tracing import current_trace

_logger = logging.getLogger("loe_serve.service")


def log(level: int, event: str, error: BaseException | None = None, **facts: object) -> None:
    """Log an event, with `facts` as further JSON keys.

    Only the type and the stack frames of `error` are logged, because its text could quote an
    applicant's value.
    """
    if error is not None:
        facts["errors"] = _without_text(error)
    if call_trace := current_trace.get():
        facts |= {"trace_id": call_trace.trace_id, "span_id": call_trace.span_id}
    _logger.log(level, event, extra={"facts": facts})


def log_as_json(level: str) -> None:
    """Send all of this process's logging and warnings to stderr as JSON lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())


class _JsonFormatter(logging.Formatter):
    """Formats the service's events in full, and other libraries' messages without their text."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
        }
        if record.name == _logger.name:
            return json.dumps(line | {"event": record.msg} | record.__dict__["facts"])
        # A library's message could quote an applicant's value, so log only where it came from.
        line |= {"event": "library message", "logger": record.name}
        line["at"] = f"{record.pathname}:{record.lineno}"
        if record.exc_info:
            line["errors"] = _without_text(record.exc_info[1])
        return json.dumps(line)


def _without_text(error: BaseException | None) -> list[dict[str, object]]:
    """List the type and the frames of the error, and then of each error that led to it."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return [{"type": type(link).__name__, "frames": _frames(link)} for link in chain]


def _frames(error: BaseException) -> list[str]:
    return [
        f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
