"""Errors that name a cause the user can mend. Their text is safe to show."""


class LoeError(Exception):
    """Base of every error that loe-serve raises on purpose."""


class DataError(LoeError, ValueError):
    """A table, a query or a setting cannot be used as given."""


class ModelError(LoeError, ValueError):
    """A model is invalid, or its file is truncated, altered, foreign or too new."""


class AuditError(LoeError):
    """The audit log cannot be opened, read or written."""


class UnseenValueWarning(UserWarning):
    """A feature that the model uses holds a value that training never saw."""

    @classmethod
    def of(cls, feature: str, rows: int) -> "UnseenValueWarning":
        return cls(f"{feature} has a value that training never saw in {rows:,} of the rows")


class ExportError(LoeError):
    """A model cannot be exported in this form, or its export would answer differently."""
