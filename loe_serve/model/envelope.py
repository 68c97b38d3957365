"""The envelope of a model file: magic, format version, length, digest and payload."""

import hashlib
import struct

from loe_serve.errors import ModelError

FORMAT_VERSION = 2
"""The highest version that this release reads. A file carries the lowest that its content needs."""
MAX_MODEL_BYTES = 64 * 1024 * 1024

# A transfer in text mode changes the high bit or the line ends, so such damage is noticed at once.
_MAGIC = b"\x89LOE\r\n\x1a\n"
_HEADER = struct.Struct("<8sIQ32s")


def seal(payload: bytes, version: int) -> bytes:
    """Put the header in front of a payload."""
    return _HEADER.pack(_MAGIC, version, len(payload), hashlib.sha256(payload).digest()) + payload


def unseal(data: bytes) -> tuple[int, bytes]:
    """Check a file's header, and return its format version and its payload.

    A ModelError says whether the file is truncated, altered, foreign or too new.
    """
    if not data:
        raise ModelError("truncated: the file is empty")
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise ModelError("not a loe-serve model file")
    if len(data) < _HEADER.size:
        raise ModelError(f"truncated: {len(data)} bytes, less than the header's {_HEADER.size}")
    _, version, length, digest = _HEADER.unpack_from(data)
    if version > FORMAT_VERSION:
        raise ModelError(
            f"newer format: the file has version {version} and this release reads up to "
            f"{FORMAT_VERSION}; upgrade loe-serve"
        )
    if len(data) > MAX_MODEL_BYTES:
        raise ModelError(f"larger than the limit of {MAX_MODEL_BYTES >> 20} MiB")
    payload = data[_HEADER.size :]
    intact = hashlib.sha256(payload).digest() == digest
    if not intact and len(payload) < length:
        raise ModelError(f"truncated: {len(data)} bytes of {_HEADER.size + length}")
    if not intact or len(payload) != length:
        raise ModelError("altered: the contents do not match the stored digest and length")
    return version, payload
