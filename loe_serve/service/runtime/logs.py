"""JSON logs on stderr, a line an event, with no applicant's values in them."""

import json
import logging
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("loe_serve.service")


def log(level: int, event: str, error: BaseException | None = None, **facts: object) -> None:
    """An error's text can quote a value, so only its type and its frames are kept."""
    if error is not None:
        facts["errors"] = _without_text(error)
    _logger.log(level, event, extra={"facts": facts})


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
        }
        if record.name == _logger.name:
            return json.dumps(line | {"event": record.msg} | record.__dict__["facts"])
        # A library's message can quote a value too.
        line |= {"event": "library message", "logger": record.name}
        line["at"] = f"{record.pathname}:{record.lineno}"
        if record.exc_info:
            line["errors"] = _without_text(record.exc_info[1])
        return json.dumps(line)


def _without_text(error: BaseException | None) -> list[dict[str, object]]:
    """The error, then what led to it."""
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
