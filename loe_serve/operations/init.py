"""Drafts a lending policy from a loan file, for the lender to edit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.lending.policy.starter import likely_codes, starter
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
    likely_codes: Mapping[str, tuple[float, ...]]
    """For each column that seems to hold special codes, such as -7 or 9999, those codes."""
    warnings: tuple[str, ...]
    """The reader's warnings, such as the columns that it left out. `toml` repeats them."""


def draft_policy(data: Path, reading: ReadOptions, target: str | None = None) -> PolicyDraft:
    """Draft a policy for the loans in `data`. The default `target` is the last named column."""
    target = target or next(name for name in reversed(TableFile(data, reading).names) if name)
    table = read_training_table(data, reading, target=target)
    if not 2 <= len(set(table.target.tolist())) <= _MOST_LABELS:
        raise DataError(f"{target!r} does not look like a loan's outcome; name that with --target")
    codes = {name: tuple(likely_codes(column)) for name, column in table.number_columns.items()}
    return PolicyDraft(
        toml=starter(table.columns, table.target, table.warnings),
        target=target,
        likely_codes={name: found for name, found in codes.items() if found},
        warnings=tuple(table.warnings),
    )
