"""Writes and reads checkpoints: signed statements of a log's chain ends and archived models.

Anyone who can write the log can recompute its hashes. A checkpoint that is kept elsewhere exposes
such a rewrite.
"""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from loe_serve.audit.verification import ChainEnd
from loe_serve.errors import AuditError
from loe_serve.files import atomic_write

_FORMAT = "loe-audit-checkpoint-1"


class Checkpoint(NamedTuple):
    """The time at which a log was signed, and the end of each of its chains at that time."""

    time: str
    ends: dict[str, ChainEnd]
    models: tuple[str, ...]
    """The digests of the archived models. A checkpoint of release 0.1.0 lists none."""


def write_key_pair(private_path: Path, public_path: Path) -> None:
    """Make an Ed25519 key pair and write it as two new PEM files."""
    for path in (private_path, public_path):
        if path.exists():
            raise AuditError(f"{path} exists, and a key is never overwritten")
    if private_path.resolve() == public_path.resolve():
        raise AuditError("the private and the public key need a file each")
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    # Open both files before writing, so that neither is created if one path is bad.
    with atomic_write(public_path) as public_file, atomic_write(private_path) as private_file:
        os.fchmod(private_file.fileno(), 0o600)
        private_file.write(secret)
        public_file.write(public)


def read_private_key(path: Path) -> Ed25519PrivateKey:
    """Read the key that signs checkpoints, or raise an AuditError if the file holds no such key."""
    try:
        key = pem.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise AuditError(f"{path} is not an unencrypted Ed25519 private key in PEM")
    return key


def read_public_key(path: Path) -> Ed25519PublicKey:
    """Read the key that checks signatures, or raise an AuditError if the file holds no such key."""
    try:
        key = pem.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise AuditError(f"{path} is not an Ed25519 public key in PEM")
    return key


def write_checkpoint(
    path: Path, ends: Mapping[str, ChainEnd], models: Iterable[str], key: Ed25519PrivateKey
) -> None:
    """Sign a verified log's chain ends and model digests, with the time, into a JSON file."""
    statement = {
        "format": _FORMAT,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "chains": {
            chain: {"sequence": end.sequence, "link": end.link.hex()} for chain, end in ends.items()
        },
        "models": sorted(models),
    }
    signed = statement | {"signature": key.sign(_canonical(statement)).hex()}
    with atomic_write(path) as stream:
        stream.write(json.dumps(signed, indent=2).encode() + b"\n")


def read_checkpoint(path: Path, key: Ed25519PublicKey) -> Checkpoint:
    """Read a checkpoint. An AuditError is raised unless `key` confirms its signature."""
    try:
        statement = json.loads(path.read_bytes())
        if statement["format"] != _FORMAT:
            raise ValueError
        signature = bytes.fromhex(statement.pop("signature"))
        key.verify(signature, _canonical(statement))
    except (ValueError, TypeError, KeyError, RecursionError):
        raise AuditError(f"{path} is not a checkpoint that this release reads") from None
    except InvalidSignature:
        raise AuditError(f"{path} was altered, or was not signed with this key") from None
    ends = {
        chain: ChainEnd(end["sequence"], bytes.fromhex(end["link"]))
        for chain, end in statement["chains"].items()
    }
    return Checkpoint(statement["time"], ends, tuple(statement.get("models", ())))


def _canonical(statement: Mapping[str, object]) -> bytes:
    """The bytes that are signed: JSON with sorted keys and no spaces."""
    return json.dumps(statement, sort_keys=True, separators=(",", ":")).encode()
