"""`loe audit releases`: says which models were live, where and when, and who approved them."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.output import escaped, note
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.records import Record
    from loe_serve.audit.releases import ModelRelease


def releases(
    audit: options.Location,
    on: Annotated[
        datetime | None,
        typer.Option(
            parser=options.parse_time, metavar="DAY", help="Only what was live on this day, in UTC."
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    model: options.ModelName = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each start and each end as a line of JSON.")
    ] = False,
) -> None:
    """List when each model was live on each replica, and who approved it."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.releases import find_releases

    if on:
        if since or until:
            raise AuditError("give either --on, or --since and --until")
        if on.time() != datetime.min.time() or on.date() == datetime.max.date():
            raise AuditError("--on takes a day, such as 2026-03-01; for times, use --since")
        since, until = on, on + timedelta(days=1)
    only = options.record_filter(model=model, since=since, until=until)
    with open_store(audit) as store:
        found = find_releases(store, only)
    if as_json:
        events = [(record, r) for r in found for record in (r.start, r.end) if record]
        for record, release in sorted(events, key=lambda event: event[0].header.decision_id):
            print(json.dumps(release_json(record, release, since)))
    else:
        for release in found:
            print(*map(escaped, release_lines(release, since)), sep="\n")
    if not found:
        note("no release matches")


def release_json(
    record: "Record", release: "ModelRelease", since: datetime | None
) -> dict[str, Any]:
    """A start or an end, with all that is known of its release."""
    from loe_serve.approvals.signatures import fingerprint, signed_at

    start = release.start.header.model_start
    form = record.to_json() | {
        "replica": start.replica,
        "source": start.source,
        "started": release.start.time_text,
        "ended": release.end and release.end.time_text,
        "last_seen": release.last_seen and release.last_seen.time_text,
        "known_live": release.is_known_live_from(since),
        "approvals": [
            {
                "approver": approval.approver,
                "key_name": approval.key_name,
                "key_fingerprint": fingerprint(approval),
                "time": signed_at(approval),
                "note": approval.note,
            }
            for approval in start.approvals
        ],
    }
    return {key: value for key, value in form.items() if key not in _APPLICANT_KEYS}


_APPLICANT_KEYS = ("request_id", "caller", "subject_ref")


def release_lines(release: "ModelRelease", since: datetime | None) -> Iterator[str]:
    from loe_serve.approvals.signatures import signed_at

    header = release.start.header
    yield f"{header.model} ({header.model_digest[:12]}) on {header.model_start.replica}"
    yield f"  started   {release.start.time_text}"
    if release.end:
        yield f"  ended     {release.end.time_text} ({release.end.header.model_end.cause})"
    else:
        seen = (release.last_seen or release.start).time_text
        yield f"  no end    still live, or its replica was killed; last seen {seen}"
        if not release.is_known_live_from(since):
            yield "            nothing shows that it was still live in this period"
    for approval in header.model_start.approvals:
        signer = f"{approval.approver} (key {approval.key_name})"
        remark = f": {approval.note}" if approval.note else ""
        yield f"  approved  {signed_at(approval)} by {signer}{remark}"
    if not header.model_start.approvals:
        yield "  approved  not checked: the replica ran without --approvers"
