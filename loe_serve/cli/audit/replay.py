"""`loe audit replay`: decides the recorded requests again."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.audit import options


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
    """Decide each recorded request again with its archived model. Exits with 1 if any differs."""
    from loe_serve import load
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.replay import ModelComparison, Replay
    from loe_serve.audit.rule_pds import with_pds
    from loe_serve.cli.audit.replay_texts import print_comparison, print_replay
    from loe_serve.service.runtime.answers import ServedModel
    from loe_serve.service.runtime.archive import Archive, outcome_by

    only = options.record_filter(rule, model, subject, since, until, request_id)
    with open_store(audit) as store:
        records = with_pds(store, options.records_to_check(store, only))
        if against:
            other = ServedModel(against.stem, load(against))
            print_comparison(ModelComparison(records, partial(outcome_by, other)))
        else:
            archive = Archive(store)
            print_replay(Replay(records, archive.outcome, archive.payload))
