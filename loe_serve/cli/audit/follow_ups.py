"""`loe audit record-final`, `record-outcome` and `import-outcomes`: what followed a decision."""

import json
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit.options import Location
from loe_serve.cli.audit.retention import Operator
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError

if TYPE_CHECKING:
    from loe_serve.audit.follow_ups import FollowUp, FollowUps
    from loe_serve.v1.audit_pb2 import Attribution, RecordHeader


class FinalAction(StrEnum):
    """The values of --action."""

    APPROVE = "approve"
    DECLINE = "decline"


DecisionId = Annotated[str, typer.Argument(help="The decision's ID.", show_default=False)]
RequestId = Annotated[
    str, typer.Option(metavar="ID", help="Find the decision by its request_id instead.")
]
Caller = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Who sent the request_id, if several callers used it."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def record_final(
    audit: Location,
    action: Annotated[FinalAction, typer.Option(case_sensitive=False, help="What was decided.")],
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why. It is erased with the decision.")
    ],
    decision_id: DecisionId = "",
    request_id: RequestId = "",
    caller: Caller = None,
    underwriter: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who decided. By default, the operator.")
    ] = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Record the lender's final decision on an application. It supersedes any earlier one."""
    from loe_serve.audit.attribution import attribution
    from loe_serve.v1.model_pb2 import Action

    who, final = attribution(operator, ""), Action.Value(f"ACTION_{action.name}")
    name = who.name if underwriter is None else underwriter

    def check(follow_ups: "FollowUps", decided: "RecordHeader") -> "FollowUp":
        return follow_ups.final_decision(decided.decision_id, final, name, reason)

    _record(audit, decision_id, request_id, caller, who, check, as_json)


def record_outcome(
    audit: Location,
    outcome: Annotated[
        str, typer.Option(help="A label or status that the model knows, or a regression's number.")
    ],
    decision_id: DecisionId = "",
    request_id: RequestId = "",
    caller: Caller = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Record what became of a loan. It supersedes any earlier outcome."""
    from loe_serve.audit.attribution import attribution

    def check(follow_ups: "FollowUps", decided: "RecordHeader") -> "FollowUp":
        return follow_ups.outcome(decided.decision_id, decided.model_digest, outcome)

    _record(audit, decision_id, request_id, caller, attribution(operator, ""), check, as_json)


def import_outcomes(
    file: Annotated[
        Path, typer.Argument(help="A data file with outcomes, and decision_id or request_id.")
    ],
    audit: Location,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The outcome column, if not 'outcome' or the model's target."
        ),
    ] = None,
    caller: Caller = None,
    skip_unknown: Annotated[
        bool, typer.Option("--skip-unknown", help="Leave out rows whose ID is not in the log.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and count the rows, but record nothing.")
    ] = False,
    operator: Operator = None,
    as_json: AsJson = False,
    *,
    context: typer.Context,
) -> None:
    """Record a file of loans' outcomes. If any row is at fault, nothing is recorded."""
    from loe_serve.audit.attribution import attribution
    from loe_serve.operations import import_outcomes as importing
    from loe_serve.operations.monitor import OutcomeFile

    counts = importing.import_outcomes(
        audit,
        OutcomeFile(file, read_options(context), target),
        attribution(operator, ""),
        caller=caller,
        skip_unknown=skip_unknown,
        dry_run=dry_run,
    )
    if as_json:
        print(json.dumps(asdict(counts)))
        return
    print(
        f"{'Would record' if dry_run else 'Recorded'} {counts.added:,} new and "
        f"{counts.superseded:,} changed outcomes. Left out: {counts.repeated:,} repeated, "
        f"{counts.blank:,} blank, {counts.erased:,} erased, {counts.unknown:,} unknown"
    )


def _record(
    audit: str,
    decision_id: str,
    request_id: str,
    caller: str | None,
    operator: "Attribution",
    check: Callable[["FollowUps", "RecordHeader"], "FollowUp"],
    as_json: bool,
) -> None:
    from loe_serve.audit.follow_ups import FollowUps, find_decision
    from loe_serve.audit.locations import open_store

    if caller is not None and not request_id:
        raise DataError("--caller needs --request-id")
    with open_store(audit, write=True, create=False) as store:
        follow_ups = FollowUps(store)
        decided = find_decision(store, decision_id, request_id, caller).header
        receipt = follow_ups.record(check(follow_ups, decided), operator=operator)
    if as_json:
        print(json.dumps(asdict(receipt)))
    elif receipt.repeated:
        print(f"Already recorded as {receipt.record_id}")
    else:
        earlier = f", which supersedes {receipt.superseded_id}" if receipt.superseded_id else ""
        print(f"Recorded as {receipt.record_id}{earlier}")
