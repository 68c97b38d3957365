"""Keeps a model's approvals in a file beside it, so that approving never changes its digest."""

import fcntl
import json
from pathlib import Path
from typing import NamedTuple

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from loe_serve.approvals.signatures import is_genuine, sign
from loe_serve.audit.checkpoints import read_private_key
from loe_serve.errors import DataError
from loe_serve.files import atomic_write
from loe_serve.model.model import load
from loe_serve.v1.audit_pb2 import Approval

SUFFIX = ".approvals"
_FORMAT = "loe-approvals-1"


class Approved(NamedTuple):
    """The result of approving a model."""

    file: Path
    """The file that holds the approvals."""
    approvals: list[Approval]
    """The genuine approvals of this digest in the file. The new one is last."""


def approve(model_file: Path, key_file: Path, approver: str, note: str = "") -> Approved:
    """Sign a model's digest, and add the approval to the file beside the model.

    It replaces the same key's earlier approval of that digest. Approvals of other digests stay, so
    that an earlier version can be put back without being approved again.
    """
    digest = load(model_file).digest
    new = sign(digest, read_private_key(key_file), approver, note)
    file = _own_file(model_file)
    with model_file.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # or one of two approvals made at once would be lost
        earlier = read_approvals(file) if file.exists() else []
        kept = [a for a in earlier if (a.model_digest, a.public_key) != (digest, new.public_key)]
        kept.append(new)
        forms = [MessageToDict(approval, preserving_proto_field_name=True) for approval in kept]
        with atomic_write(file) as stream:
            stream.write(json.dumps({"format": _FORMAT, "approvals": forms}, indent=2).encode())
            stream.write(b"\n")
    return Approved(file, [a for a in kept if a.model_digest == digest and is_genuine(a)])


def read_approvals(file: Path) -> list[Approval]:
    """Read a file of approvals, without checking their signatures."""
    try:
        form = json.loads(file.read_bytes())
        entries = form["approvals"]
        if form["format"] != _FORMAT or not all(isinstance(entry, dict) for entry in entries):
            raise ValueError
        return [ParseDict(entry, Approval()) for entry in entries]
    except (ValueError, TypeError, KeyError, RecursionError, ParseError):
        raise DataError(f"{file} is not a file of approvals that this release reads") from None


def files_beside(model_file: Path) -> list[Path]:
    """Every file of approvals in the model's folder.

    An approval names a digest and not a file, so it still counts after the model is renamed.
    """
    files = {_own_file(model_file), *model_file.parent.glob(f"[!.]*{SUFFIX}")}
    return sorted(file for file in files if file.is_file())


def _own_file(model_file: Path) -> Path:
    return model_file.with_name(model_file.name + SUFFIX)
