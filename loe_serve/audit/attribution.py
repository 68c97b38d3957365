"""Says who changed a log and why, in a form that can stay in a record's header for good."""

import getpass
import os
import re

from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import Attribution

_LONGEST_NAME = 256
_LONGEST_REASON = 1000


def attribution(name: str | None = None, reason: str = "") -> Attribution:
    """Check an operator's name and reason. Without a name, the operator is the system's user."""
    name = _system_user() if name is None else name.strip()
    if not name:
        raise AuditError("the operator's name is empty")
    for what, text, limit in (("name", name, _LONGEST_NAME), ("reason", reason, _LONGEST_REASON)):
        if len(text) > limit:
            raise AuditError(f"the operator's {what} is longer than {limit:,} characters")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise AuditError(f"the operator's {what} must be text in UTF-8") from None
    return Attribution(name=name, reason=reason.strip())


def refuse_to_name(subject_ref: str, operator: Attribution) -> None:
    """Refuse a reason that names the subject, because no erasure reaches a record's header."""
    whole_word = rf"(?<![^\W_]){re.escape(subject_ref)}(?![^\W_])"
    if subject_ref and re.search(whole_word, operator.reason, re.IGNORECASE):
        raise AuditError(
            "the reason names the subject, and a reason is never erased; give a case number instead"
        )


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"
