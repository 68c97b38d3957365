"""The flags that the `loe audit` commands and `loe monitor` share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.options import check_output
from loe_serve.cli.output import warn
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.filters import Filter
    from loe_serve.audit.records import Record
    from loe_serve.audit.store import Store


def parse_time(text: str) -> datetime:
    """Parse an ISO date or time. One without an offset is in UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("give a time such as 2026-03-01 or 2026-03-01T09:30Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


Location = Annotated[
    str,
    typer.Option(
        "--audit",
        metavar="FILE|URL",
        envvar="LOE_AUDIT",
        help="The audit log: a SQLite file or a postgresql:// URL.",
    ),
]
Out = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write here, not to stdout.")
]
RuleId = Annotated[
    str | None, typer.Option(metavar="ID", help="Only the decisions of this rule or card.")
]
ModelName = Annotated[
    str | None, typer.Option(help="Only this model: its name, or 8 or more digits of its digest.")
]
Subject = Annotated[str | None, typer.Option(metavar="REF", help="Only this subject_ref.")]
RequestId = Annotated[
    str | None, typer.Option(metavar="ID", help="Only the decisions under this request_id.")
]
Since = Annotated[
    datetime | None,
    typer.Option(parser=parse_time, metavar="TIME", help="From this ISO time on; UTC by default."),
]
Until = Annotated[
    datetime | None, typer.Option(parser=parse_time, metavar="TIME", help="Before this ISO time.")
]


class ActionName(StrEnum):
    """The values of --action."""

    APPROVE = "approve"
    REFER = "refer"
    DECLINE = "decline"


class EventName(StrEnum):
    """The values of --event: each kind of record, and `all`."""

    DECISION = "decision"
    REFUSAL = "refusal"
    FINAL_DECISION = "final_decision"
    LOAN_OUTCOME = "loan_outcome"
    ERASURE = "erasure"
    HOLD = "hold"
    RELEASE = "release"
    MODEL_START = "model_start"
    MODEL_END = "model_end"
    ALL = "all"


AnsweredAction = Annotated[
    ActionName | None,
    typer.Option(case_sensitive=False, help="Only the decisions answered with this action."),
]
Caller = Annotated[str | None, typer.Option(metavar="NAME", help="Only this caller's records.")]
Events = Annotated[
    list[EventName] | None,
    typer.Option(
        "--event",
        help="Only this kind of record; repeat it for several. The default is every kind but "
        "model_start and model_end.",
    ),
]
NewestFirst = Annotated[bool, typer.Option("--newest-first", help="Start with the latest record.")]
Limit = Annotated[
    int | None, typer.Option(min=1, max=10**15, metavar="N", help="Stop after N records.")
]


def narrowed(
    only: "Filter", action: ActionName | None, caller: str | None, events: Sequence[str] | None
) -> "Filter":
    """Add the flags that only `list` and `export` take to a filter."""
    from loe_serve.v1.model_pb2 import Action

    # Programs that read release 0.1.0's output expect no records but those that they caused.
    kinds = events or set(EventName) - {EventName.ALL, EventName.MODEL_START, EventName.MODEL_END}
    return replace(
        only,
        action=None if action is None else Action.Value(f"ACTION_{action.name}"),
        caller=caller,
        kinds=None if EventName.ALL in kinds else frozenset(map(str, kinds)),
    )


def record_filter(
    rule: str | None = None,
    model: str | None = None,
    subject: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    request_id: str | None = None,
) -> "Filter":
    """Build the filter that the flags describe."""
    from loe_serve.audit.filters import Filter

    # Swapped times would select no records, and a replay of no records would report success.
    if since and until and since >= until:
        raise AuditError("--since must be before --until")
    return Filter(rule, model, subject, since, until, request_id)


def records_to_check(store: "Store", only: "Filter") -> Iterator["Record"]:
    """The selected records, for a check that must not pass because a name was mistyped.

    It is an error if the names match no record of any time. A quiet period gives only a warning.
    """
    record = None
    for record in store.records(only):
        yield record
    if record is not None:
        return
    flags = {
        "--rule": only.rule_id,
        "--model": only.model,
        "--subject": only.subject_ref,
        "--request-id": only.request_id,
    }
    named = " ".join(f"{flag} {value!r}" for flag, value in flags.items() if value is not None)
    if named and not ((only.since or only.until) and store.has_match(only)):
        raise AuditError(f"no record in the log matches {named}")
    warn("there is no record to check")


def refuse_to_overwrite(out: Path, audit: str, *inputs: Path, flag: str = "--out") -> None:
    """Refuse an output that is the log, one of its side files or an input, or is not writable."""
    log = [] if "://" in audit else [Path(audit + end) for end in ("", "-wal", "-shm", "-lock")]
    if out.resolve() in [path.resolve() for path in (*log, *inputs)]:
        raise AuditError(f"{flag} would overwrite {out}, which this command reads")
    check_output(out, flag=flag)
