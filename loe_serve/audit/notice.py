"""Fills a lender's own template with the reasons that a decision was answered with."""

import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from loe_serve.audit.headlines import action_text
from loe_serve.audit.records import EPOCH, Record, struct_json
from loe_serve.audit.story import Story
from loe_serve.errors import AuditError, DataError
from loe_serve.files import read_text
from loe_serve.v1.decision_pb2 import DecideResponse
from loe_serve.v1.model_pb2 import ACTION_APPROVE

_MARKUP_SUFFIXES = {".html", ".htm", ".xhtml", ".xml", ".svg", ".fodt"}
_MARKUP_TAG = re.compile(r"<!doctype|<\?xml|</[a-z][\w:-]*>|<br\s*/?>", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Notice:
    """A filled template, and what its sender should check first."""

    text: str
    warnings: list[str]


def is_markup_file(path: Path) -> bool:
    """Whether a file's name says that it is HTML or XML, as `letter.html.j2` does."""
    return any(suffix.lower() in _MARKUP_SUFFIXES for suffix in path.suffixes)


def fill_notice(
    template: Path,
    story: Story,
    answer: DecideResponse,
    fields: Mapping[str, str],
    *,
    as_markup: bool = False,
) -> Notice:
    """Fill a Jinja template in a sandbox, with a decision's answer and the lender's own `fields`.

    Values are escaped if the template is HTML or XML, or if `as_markup` is set. A decision that
    was approved, at once or finally, is refused with an AuditError.
    """
    _refuse_without_reasons(story, answer)
    facts = _facts(story, answer)
    if taken := sorted(fields.keys() & facts.keys()):
        raise DataError(f"{taken[0]} comes from the record, so it cannot be set")
    source = read_text(template)
    environment = ImmutableSandboxedEnvironment(
        autoescape=as_markup or is_markup_file(template) or bool(_MARKUP_TAG.search(source)),
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    try:
        tree = environment.parse(source)
        if list(meta.find_referenced_templates(tree)):
            raise DataError("a template cannot include, import or extend another file")
        used = meta.find_undeclared_variables(tree)
        text = environment.from_string(source).render({**fields, **facts})
        text.encode()
    except Exception as error:  # A template is a program, so it can raise any error.
        raise DataError(_failure_text(template, error)) from None
    if "reasons" not in used:
        raise DataError(f"{template} never uses `reasons`, so the notice would give none")
    warnings = [f"{template} does not use {name}" for name in fields if name not in used]
    final = story.final_decision
    if final and final.header.final_decision.action != answer.action:
        warnings.append(
            f"the final decision was {facts['final_action']}, but these reasons are those of the "
            f"model's {facts['action']}; the underwriter may have had others"
        )
    return Notice(text, warnings)


def check_is_readable_decision(record: Record) -> None:
    """Raise an AuditError unless a record is a decision that still has its payload."""
    name = f"record {record.header.decision_id}"
    if not record.is_decision:
        raise AuditError(f"{name} is no decision: its event is {record.kind}")
    if record.payload is None:
        fate = "were erased" if record.erased_by else "are missing"
        raise AuditError(f"the reasons of {name} {fate}")


def _refuse_without_reasons(story: Story, answer: DecideResponse) -> None:
    name = f"decision {story.record.header.decision_id}"
    if not answer.action:
        raise AuditError(f"{name} was sent with no reasons, as its model has no lending policy")
    if not answer.reasons:
        raise AuditError(f"{name} was {action_text(answer.action)}, and was sent with no reasons")
    final = story.final_decision
    if final and final.header.final_decision.action == ACTION_APPROVE:
        raise AuditError(f"{name} was finally approved, by record {final.header.decision_id}")


def _facts(story: Story, answer: DecideResponse) -> dict[str, Any]:
    """The names that a template can use. The reasons that the answer left out are not there."""
    header, payload, final = story.record.header, story.record.payload, story.final_decision
    assert payload is not None
    facts = {
        "decision_id": header.decision_id,
        "request_id": header.request_id,
        "subject_ref": payload.subject_ref,
        "date": (EPOCH + timedelta(microseconds=header.time_us)).date(),
        "time": story.record.time_text,
        "model": header.model,
        "model_digest": header.model_digest,
        "action": action_text(answer.action),
        "final_action": action_text(final.header.final_decision.action) if final else None,
        "reasons": [
            {"code": reason.code, "text": reason.text, "features": list(reason.features)}
            for reason in answer.reasons
        ],
        "more_reasons": answer.more_reasons,
        "score": answer.score if answer.HasField("score") else None,
        "pd": answer.pd if answer.HasField("pd") else None,
        "grade": answer.grade or None,
        "inputs": struct_json(payload.inputs),
    }
    return {name: _on_one_line(value) for name, value in facts.items()}


def _on_one_line(value: Any) -> Any:
    """Replace control characters by spaces, so that a caller's text cannot forge a line."""
    match value:
        case str():
            return _CONTROL_CHARACTER.sub(" ", value)
        case list():
            return [_on_one_line(item) for item in value]
        case dict():
            return {name: _on_one_line(item) for name, item in value.items()}
        case _:
            return value


def _failure_text(template: Path, error: Exception) -> str:
    """Say what went wrong in a template and, if it is known, on which line."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
    cause = str(error) or type(error).__name__
    if isinstance(error, TemplateSyntaxError):
        lines, cause = [error.lineno], error.message or cause
    return f"{template}{f', line {lines[-1]}' if lines else ''}: {cause}"
