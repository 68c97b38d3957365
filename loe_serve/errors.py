"""The errors and warnings that loe-serve raises on purpose.

Each message names a cause that the user can act on, and is safe to show.
"""

RECORD_ID_KEY = "loe-record-id"
"""The response metadata in which the service sends `ServiceError.record_id` to the client."""

# gRPC triples the non-ASCII bytes of a message, and may drop metadata that passes 8 KB.
_MAX_SERVICE_MESSAGE_BYTES = 2000


class LoeError(Exception):
    """The base class of every error that loe-serve raises on purpose."""


class DataError(LoeError, ValueError):
    """A table, an applicant's values or a setting cannot be used as given."""


class ModelError(LoeError, ValueError):
    """A model is invalid, or its file is truncated, altered, too new or not a model file."""


class NotApprovedError(ModelError):
    """Too few of the trusted approvers have signed a model."""


class AuditError(LoeError):
    """The audit log cannot be opened, read or written."""


class AuditUnavailableError(AuditError):
    """The audit log's database is down, busy or not the primary. Trying again later may work."""


class ExportError(LoeError):
    """A model cannot be exported in this format, or its export would give other answers."""


class ServiceError(LoeError):
    """A call to the decision service, or one row of it, got no answer.

    `Client` raises it for a failed call, and returns it for a refused row of a batch or a stream.

    Parameters
    ----------
    status : str
        The name of the gRPC status, such as "INVALID_ARGUMENT".
    message : str
        What went wrong. It is cut to 2,000 bytes.
    record_id : str, default ""
        The ID of the refusal's audit record. It is empty if the refusal was not recorded.

    Attributes
    ----------
    status, message, record_id : str
        As given.
    """

    def __init__(self, status: str, message: str, record_id: str = "") -> None:
        message = message.encode()[:_MAX_SERVICE_MESSAGE_BYTES].decode(errors="ignore")
        super().__init__(status, message, record_id)
        self.status = status
        self.message = message
        self.record_id = record_id

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


class UnseenValueWarning(UserWarning):
    """A feature that the model uses holds a value that training never saw."""

    @classmethod
    def of(cls, feature: str, rows: int) -> "UnseenValueWarning":
        """Make the warning for a feature that has such a value in `rows` rows of a table."""
        return cls(f"{feature} has a value that training never saw in {rows:,} of the rows")
