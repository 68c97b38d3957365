"""Signs an approval of a model's digest, and checks its signature."""

import json
import time
from datetime import timedelta
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from loe_serve.audit.records import EPOCH
from loe_serve.errors import DataError
from loe_serve.v1.audit_pb2 import Approval

MAX_NAME_CHARACTERS = 200
MAX_NOTE_CHARACTERS = 2000

# It is part of what is signed, so that a checkpoint's signature cannot pass for an approval's.
_FORMAT = "loe-approval-1"
_YEAR_10000_US = 253_402_300_800 * 10**6


def sign(digest: str, key: Ed25519PrivateKey, approver: str, note: str = "") -> Approval:
    """Approve a digest now, under a name and with a note. The signature covers all four."""
    approver = " ".join(approver.split())
    if problem := _text_problem(approver, note):
        raise DataError(problem)
    approval = Approval(
        model_digest=digest,
        approver=approver,
        note=note,
        time_us=time.time_ns() // 1000,
        public_key=key.public_key().public_bytes_raw(),
    )
    approval.signature = key.sign(_statement(approval))
    return approval


def is_genuine(approval: Approval) -> bool:
    """Whether an approval is well formed, and is as the holder of its key signed it."""
    if _text_problem(approval.approver, approval.note) or approval.time_us >= _YEAR_10000_US:
        return False
    try:
        key = Ed25519PublicKey.from_public_bytes(approval.public_key)
        key.verify(approval.signature, _statement(approval))
    except (InvalidSignature, ValueError):
        return False
    return True


def fingerprint(approval: Approval) -> str:
    """The first 16 hex digits of the SHA-256 of the approval's public key."""
    return sha256(approval.public_key).hexdigest()[:16]


def signed_at(approval: Approval) -> str:
    """When the approval was signed, by the approver's clock, in ISO 8601."""
    signed = EPOCH + timedelta(microseconds=min(approval.time_us, _YEAR_10000_US - 1))
    return signed.strftime("%Y-%m-%dT%H:%M:%SZ")


def _text_problem(approver: str, note: str) -> str:
    if not (0 < len(approver) <= MAX_NAME_CHARACTERS and approver.isprintable()):
        return f"an approver's name needs 1 to {MAX_NAME_CHARACTERS} printable characters"
    if len(note) > MAX_NOTE_CHARACTERS:
        return f"a note may have at most {MAX_NOTE_CHARACTERS:,} characters"
    if note.encode(errors="replace").decode() != note:
        return "a note must be text in UTF-8"
    return ""


def _statement(approval: Approval) -> bytes:
    """The bytes that are signed: a JSON array in ASCII, with no spaces."""
    parts = (_FORMAT, approval.model_digest, approval.approver, approval.note, approval.time_us)
    return json.dumps(parts, separators=(",", ":")).encode()
