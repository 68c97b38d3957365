"""`loe audit list`, `show`, `verify` and `replay`."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.output import plain, warn
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.verification import Problem

app = typer.Typer(help="Read and check an audit log.", no_args_is_help=True)


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("give a time such as 2026-03-01 or 2026-03-01T09:30Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


Location = Annotated[str, typer.Option("--audit", metavar="FILE", help="The audit log.")]
RuleId = Annotated[str | None, typer.Option(metavar="ID", help="Only this rule's decisions.")]
ModelName = Annotated[
    str | None, typer.Option(help="Only this model: its name, or 8 or more digits of its digest.")
]
Subject = Annotated[str | None, typer.Option(metavar="REF", help="Only this subject_ref.")]
Since = Annotated[
    datetime | None,
    typer.Option(parser=_time, metavar="TIME", help="From this ISO time on; UTC by default."),
]
Until = Annotated[
    datetime | None, typer.Option(parser=_time, metavar="TIME", help="Before this ISO time.")
]


@app.command("list")
def list_records(
    audit: Location,
    rule: RuleId = None,
    model: ModelName = None,
    subject: Subject = None,
    since: Since = None,
    until: Until = None,
    as_json: Annotated[bool, typer.Option("--json", help="Whole records, a line each.")] = False,
) -> None:
    """List records, oldest first."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.store import Filter
    from loe_serve.service.texts import RECORD_HEADINGS, record_line

    with open_store(audit) as store:
        if not as_json:
            print(RECORD_HEADINGS)
        for record in store.records(Filter(rule, model, subject, since, until)):
            print(json.dumps(record.to_json()) if as_json else plain(record_line(record)))


@app.command()
def show(
    decision_id: str,
    audit: Location,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show one record, with its rule and trace worked out again from the archived model."""
    from google.protobuf.json_format import MessageToDict

    from loe_serve.audit.locations import open_store
    from loe_serve.service.archive import Archive
    from loe_serve.service.texts import answer_lines, record_lines

    with open_store(audit) as store:
        record = store.record(decision_id)
        answer, failure = None, None
        try:
            answer = Archive(store).response(record) if record.is_decision else None
        except AuditError as error:
            failure = error
    if as_json:
        derived = MessageToDict(answer, preserving_proto_field_name=True) if answer else {}
        print(json.dumps(derived | record.to_json(), indent=2))
    else:
        for line in record_lines(record) + (["", *answer_lines(answer)] if answer else []):
            print(plain(line))
    if failure:
        warn(f"no trace: {failure}")
        raise typer.Exit(1)


@app.command()
def verify(audit: Location) -> None:
    """Check every link, commitment and archived model. Exits with 1 on any problem."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.verification import Verification

    with open_store(audit) as store:
        check = Verification(store)
        problems = _print_all(check)
    _conclude(
        problems,
        f"{_count(check.records, 'record')}, {_count(check.chains, 'chain')}, "
        f"{_count(check.models, 'model')}",
    )


@app.command()
def replay(
    audit: Location,
    rule: RuleId = None,
    model: ModelName = None,
    subject: Subject = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Decide each recorded request again by its archived model. Exits with 1 if any differs."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.replay import Replay
    from loe_serve.audit.store import Filter
    from loe_serve.service.archive import Archive

    with open_store(audit) as store:
        records = store.records(Filter(rule, model, subject, since, until))
        run = Replay(records, Archive(store).outcome)
        problems = _print_all(run)
    _conclude(
        problems,
        f"{_count(run.decisions, 'decision')} replayed, {_count(run.refusals, 'refusal')} skipped",
    )


def _print_all(problems: Iterable["Problem"]) -> int:
    count = 0
    for problem in problems:
        print(plain(str(problem)))
        count += 1
    return count


def _conclude(problems: int, covered: str) -> None:
    if problems:
        print(f"FAILED: {_count(problems, 'problem')} ({covered})")
        raise typer.Exit(1)
    print(f"OK: {covered}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
