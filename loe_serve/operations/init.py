"""Drafts a lending policy from a loan file, for the lender to edit."""

from dataclasses import dataclass
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.lending.policy.starter import likely_bad_label, starter
from loe_serve.lending.policy.status_words import likely_statuses
from loe_serve.screening.findings import Screening
from loe_serve.screening.screen import screen
from loe_serve.screening.wording import column_warnings
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile
from loe_serve.tables.training import read_training_table

# A column with more distinct values than this is not a loan's outcome.
_MOST_LABELS = 20


@dataclass(frozen=True)
class PolicyDraft:
    """A commented policy file, and what was found in the data while writing it."""

    toml: str
    target: str
    """The column that was taken as the outcome."""
    screening: Screening
    """Each column's summary, with its likely special codes and other findings."""
    warnings: tuple[str, ...]
    """The reader's warnings, such as the columns that it left out. `toml` repeats them."""


def draft_policy(data: Path, reading: ReadOptions, target: str | None = None) -> PolicyDraft:
    """Draft a policy for the loans in `data`. The default `target` is the last named column."""
    target = target or next(name for name in reversed(TableFile(data, reading).names) if name)
    table = read_training_table(data, reading, target=target)
    if not 2 <= len(set(table.target.tolist())) <= _MOST_LABELS:
        raise DataError(f"{target!r} does not look like a loan's outcome; name that with --target")
    statuses = likely_statuses({str(label) for label in table.target.tolist()})
    if statuses.bad:
        # Read it again, so that the draft describes the rows that training will use.
        table = read_training_table(data, reading, target=target, statuses=statuses)
    screening = screen(table, bad_labels=[likely_bad_label(table.target)])
    codes = {column.name: list(column.codes) for column in screening.columns}
    return PolicyDraft(
        toml=starter(
            table.columns,
            table.target,
            [*table.warnings, *column_warnings(screening)],
            codes,
            table.statuses,
        ),
        target=target,
        screening=screening,
        warnings=tuple(table.warnings),
    )
