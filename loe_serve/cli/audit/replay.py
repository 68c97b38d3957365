"""`loe audit replay`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.audit.output import conclude, print_all
from loe_serve.cli.output import counted, plain

if TYPE_CHECKING:
    from loe_serve.audit.records import Record


def replay(
    audit: options.Location,
    against: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="List the decisions that this model would change."),
    ] = None,
    rule: options.RuleId = None,
    model: options.ModelName = None,
    subject: options.Subject = None,
    since: options.Since = None,
    until: options.Until = None,
    request_id: options.RequestId = None,
) -> None:
    """Decide each recorded request again by its archived model. Exits with 1 if any differs."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.replay import Replay
    from loe_serve.service.runtime.archive import Archive

    only = options.chosen(rule, model, subject, since, until, request_id)
    with open_store(audit) as store:
        records = store.records(only)
        if against:
            _compare(records, against)
            return
        archive = Archive(store)
        run = Replay(records, archive.outcome, archive.payload)
        problems = print_all(run)
    skipped = _skipped(run.refusals, run.erased)
    conclude(problems, f"{counted(run.decisions, 'decision')} replayed, {skipped}")


def _compare(records: Iterable["Record"], path: Path) -> None:
    from loe_serve import load
    from loe_serve.audit.replay import Comparison
    from loe_serve.service.runtime.answers import ServedModel
    from loe_serve.service.runtime.archive import outcome_by

    run = Comparison(records, partial(outcome_by, ServedModel(path.stem, load(path))))
    print_all(run)
    compared = counted(run.decisions - run.undecided.total(), "decision")
    print(
        f"{run.changes.total():,} of {compared} would change; {_skipped(run.refusals, run.erased)}"
    )
    for change, count in run.changes.most_common():
        print(plain(f"  {count:,}  {change}"))
    for cause, count in run.undecided.most_common():
        print(plain(f"{counted(count, 'more decision')} could not be compared ({cause})"))


def _skipped(refusals: int, erased: int) -> str:
    also = f" and {counted(erased, 'erased decision')}" if erased else ""
    return f"{counted(refusals, 'refusal')}{also} skipped"
