"""`loe audit erase`, `purge`, `reapply`, `hold` and `release`: delete or protect personal data."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit.options import Location, parse_time
from loe_serve.cli.output import counted, note, warn, warn_ignored
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.retention import Retention

_MOST_DAYS = 100 * 366

Subject = Annotated[
    str, typer.Option(metavar="REF", help="The applicant's subject_ref, matched exactly.")
]
Rewrite = Annotated[
    bool,
    typer.Option(help="Rewrite a SQLite log's payloads, to remove all leftover copies."),
]
Operator = Annotated[
    str | None,
    typer.Option(
        "--operator",
        metavar="NAME",
        envvar="LOE_OPERATOR",
        help="Who does this. By default, the system's user.",
    ),
]
Reason = Annotated[
    str,
    typer.Option(metavar="TEXT", help="Why. It is never erased, so leave personal data out."),
]


def erase(
    audit: Location,
    subject: Subject,
    rewrite: Rewrite = True,
    operator: Operator = None,
    reason: Reason = "",
) -> None:
    """Erase the payloads of one subject's records. This cannot be undone."""
    with _open_retention(audit, operator, reason) as retention:
        erased = retention.erase(subject)
        if not erased:
            _warn_of_unknown(subject)
        print(f"Erased {counted(erased, 'payload')}")
        _scrub(retention, audit, rewrite, erased)


def purge(
    audit: Location,
    before: Annotated[
        datetime | None,
        typer.Option(parser=parse_time, metavar="TIME", help="Records before this ISO time."),
    ] = None,
    older_than: Annotated[
        int | None,
        typer.Option(metavar="DAYS", min=0, max=_MOST_DAYS, help="Records older than this."),
    ] = None,
    rewrite: Rewrite = True,
    operator: Operator = None,
    reason: Reason = "",
) -> None:
    """Erase the payloads of old records, except those under a legal hold. This cannot be undone."""
    if before is None and older_than is not None:
        before = datetime.now(UTC) - timedelta(days=older_than)
    elif before is None or older_than is not None:
        raise AuditError("give either --before or --older-than")
    with _open_retention(audit, operator, reason) as retention:
        counts = retention.purge(before)
        print(
            f"Erased {counted(counts.erased, 'payload')}; kept {counts.kept:,} under a legal hold"
        )
        _scrub(retention, audit, rewrite, counts.erased)


def reapply(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Exports in JSON Lines, or other audit logs."),
    ],
    audit: Location,
    rewrite: Rewrite = True,
    operator: Operator = None,
    reason: Reason = "applied again after a restore",
) -> None:
    """Erase from a restored log what was erased after its backup. This cannot be undone."""
    from loe_serve.audit.erasure_sources import read_erasures

    erasures = [erasure for source in sources for erasure in read_erasures(source)]
    with _open_retention(audit, operator, reason) as retention:
        counts = retention.reapply(erasures)
        print(
            f"Erased {counted(counts.erased, 'payload')}; kept {counts.kept:,} under a legal hold; "
            f"{counts.already_erased:,} already erased; {counts.absent:,} not in this log"
        )
        if not erasures:
            warn("the sources hold no erasure")
        elif not (counts.erased or counts.kept or counts.already_erased):
            warn("this log has none of the erased records; are the sources from another log?")
        if counts.kept:
            warn("if a hold was lifted after the backup, release it and run this again")
        _scrub(retention, audit, rewrite, counts.erased)


def hold(audit: Location, subject: Subject, operator: Operator = None, reason: Reason = "") -> None:
    """Place a legal hold, which protects a subject's records from erase and purge."""
    with _open_retention(audit, operator, reason) as retention:
        if not retention.count_payloads(subject):
            _warn_of_unknown(subject)
        print(f"Placed legal hold {retention.hold(subject)}")


def release(
    audit: Location, subject: Subject, operator: Operator = None, reason: Reason = ""
) -> None:
    """Lift a subject's legal hold."""
    with _open_retention(audit, operator, reason) as retention:
        print(f"Released the hold, in record {retention.release(subject)}")


def _warn_of_unknown(subject: str) -> None:
    warn(f"no record names the subject {subject!r}; references are matched exactly")


def _scrub(retention: "Retention", audit: str, rewrite: bool, erased: int) -> None:
    """Remove what deleted payloads left on the disk, and say so if --no-rewrite leaves some."""
    retention.scrub(rewrite=rewrite)
    if "://" in audit:
        warn_ignored("on a PostgreSQL log", no_rewrite=not rewrite)
    elif erased and not rewrite:
        note("Copies can remain in unused parts of the file until a run without --no-rewrite")


@contextmanager
def _open_retention(audit: str, operator: str | None, reason: str) -> Iterator["Retention"]:
    from loe_serve.audit.attribution import attribution
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.retention import Retention

    who = attribution(operator, reason)
    with open_store(audit, write=True, create=False) as store:
        yield Retention(store, who)
