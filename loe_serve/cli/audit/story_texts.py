"""Describes the records that concern one record, for `loe audit show`.

The lines hold users' text unescaped, so pass each through `escaped` before printing it.
"""

from collections.abc import Iterator
from typing import Any

from loe_serve.audit.headlines import action_text
from loe_serve.audit.records import Record
from loe_serve.audit.story import Story
from loe_serve.cli.audit.releases import release_json, release_lines
from loe_serve.cli.audit.texts import input_lines, outcome_text
from loe_serve.v1.audit_pb2 import ShadowResult


def story_json(story: Story) -> dict[str, Any]:
    """The keys that the story adds to its record's. One with nothing to say is left out."""
    release, certainty = story.release, {"replica_is_certain": story.is_replica_certain}
    form = {
        "release": release and release_json(release.start, release, None) | certainty,
        "final_decisions": [record.to_json() for record in story.final_decisions],
        "loan_outcomes": [record.to_json() for record in story.loan_outcomes],
        "holds": [
            hold.placed.to_json() | {"released": hold.lifted and hold.lifted.to_json()}
            for hold in story.holds
        ],
        "erasure": story.erasure and story.erasure.to_json(),
    }
    return {name: value for name, value in form.items() if value}


def story_lines(story: Story) -> Iterator[str]:
    """A paragraph for the release, each shadow and each later event, after a blank line each."""
    if story.release:
        title, *details = release_lines(story.release, None)
        yield from ("", f"Release of {title}", *details)
        if not story.is_replica_certain:
            yield "  This release matches by model and time. Another replica may have answered."
    for shadow in story.record.payload.shadows if story.record.payload else ():
        yield from ("", *_shadow_lines(shadow))
    for record in story.final_decisions:
        yield from _final_decision_lines(record, is_latest=record is story.final_decision)
    for record in story.loan_outcomes:
        status = record.payload.loan_status if record.payload else "erased"
        superseded = "" if record is story.loan_outcomes[-1] else " (superseded)"
        yield from ("", f"Loan outcome{superseded}: {status}", _stamp("recorded", record))
    for hold in story.holds:
        yield from ("", f"Legal hold ({'lifted' if hold.lifted else 'in force'})")
        yield _stamp("placed", hold.placed)
        if hold.lifted:
            yield _stamp("lifted", hold.lifted)
    if story.erasure:
        title = "Purge" if story.erasure.header.erasure.HasField("before_us") else "Erasure"
        yield from ("", title, _stamp("recorded", story.erasure))


def _shadow_lines(shadow: ShadowResult) -> Iterator[str]:
    yield f"Shadow {shadow.model} ({shadow.model_digest[:12]}), which the caller did not see"
    if shadow.HasField("outcome"):
        yield f"  would have answered {outcome_text(shadow.outcome)}"
    else:
        yield f"  could not decide: {shadow.error}"
    yield from input_lines(shadow.inputs)


def _final_decision_lines(record: Record, *, is_latest: bool) -> Iterator[str]:
    action = action_text(record.header.final_decision.action)
    yield from ("", f"Final decision{'' if is_latest else ' (superseded)'}: {action}")
    if record.payload:
        yield f"  made by   {record.payload.underwriter}: {record.payload.underwriter_reason}"
    yield _stamp("recorded", record)


def _stamp(verb: str, record: Record) -> str:
    """When a record was written, by whom and why."""
    header = record.header
    who = header.operator.name or header.caller
    by = f" by {who}" if who else ""
    why = f": {header.operator.reason}" if header.operator.reason else ""
    return f"  {verb:9} {record.time_text} in {header.decision_id}{by}{why}"
