"""`loe audit erase`, `purge`, `hold` and `release`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit.options import Location, parse_time
from loe_serve.cli.output import counted, warn
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.retention import Retention

_MOST_DAYS = 100 * 366

Subject = Annotated[str, typer.Option(metavar="REF", help="The subject_ref.")]
Rewrite = Annotated[
    bool,
    typer.Option(help="Rewrite a SQLite file, so that no stray copy stays. Writers wait for it."),
]


def erase(audit: Location, subject: Subject, rewrite: Rewrite = True) -> None:
    """Erase the payloads of one subject's records, for good."""
    with _retention(audit) as retention:
        _question(retention, subject)
        print(f"Erased {counted(retention.erase(subject), 'payload')}")
        retention.scrub(rewrite=rewrite)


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
) -> None:
    """Erase the payloads of old records, for good, but for subjects under a legal hold."""
    if before is None and older_than is not None:
        before = datetime.now(UTC) - timedelta(days=older_than)
    elif before is None or older_than is not None:
        raise AuditError("give either --before or --older-than")
    with _retention(audit) as retention:
        erased, kept = retention.purge(before)
        print(f"Erased {counted(erased, 'payload')}; kept {kept:,} under a legal hold")
        retention.scrub(rewrite=rewrite)


def hold(audit: Location, subject: Subject) -> None:
    """Place a legal hold, which keeps a subject's records from erase and purge."""
    with _retention(audit) as retention:
        _question(retention, subject)
        print(f"Placed legal hold {retention.hold(subject)}")


def release(audit: Location, subject: Subject) -> None:
    """Lift a subject's legal hold."""
    with _retention(audit) as retention:
        print(f"Released the hold, in record {retention.release(subject)}")


def _question(retention: "Retention", subject: str) -> None:
    if not retention.payloads_of(subject):
        warn(f"no record names the subject {subject!r}; references are matched exactly")


@contextmanager
def _retention(audit: str) -> Iterator["Retention"]:
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.retention import Retention

    with open_store(audit, write=True, create=False) as store:
        yield Retention(store)
