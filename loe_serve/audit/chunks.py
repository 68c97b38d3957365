"""The stored form of a block's rows, in chunks, as audit.proto specifies."""

import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import compress
from math import copysign, isnan

import numpy as np
from google.protobuf.struct_pb2 import NULL_VALUE
from numpy.typing import NDArray

from loe_serve.audit.records import SALT_BYTES
from loe_serve.v1.audit_pb2 import ChunkPayload, Fragments, RecordPayload

# A position fits in a byte, and a chunk's subject key fits in an index entry of either database.
ROWS_PER_CHUNK = 200
LEAF_BYTES = 32
KEY_MARK = b"\xff"
"""Starts a chunk's `subject_key`. No subject starts with it, because UTF-8 never uses it."""
ABSENT = copysign(np.nan, -1)
"""Stands for a number that is left out of the inputs. A positive NaN stands for a null."""

_ROW_ID = re.compile("[0-9a-f]{32}")


def is_row_id(text: str) -> bool:
    """Whether text has the form of a decision ID."""
    return bool(_ROW_ID.fullmatch(text))


def position_of(decision_id: str) -> int:
    """The position of a record, or of a chunk's first row, among those committed together."""
    return int(decision_id[26:32], 16)


def row_ids(first_id: str, rows: int) -> list[str]:
    """The decision IDs of a block's or a chunk's rows, given its own ID."""
    prefix, first = first_id[:26], position_of(first_id)
    return [f"{prefix}{position:06x}" for position in range(first, first + rows)]


def subject_hash(subject: bytes) -> bytes:
    """The four bytes by which a chunk's `subject_key` lists a subject."""
    return zlib.crc32(subject).to_bytes(4, "little")


@dataclass(frozen=True)
class PersonalRows:
    """All that is personal in some rows of a block. Each array has one entry for each row."""

    positions: NDArray[np.uint8]
    """Each row's place in its chunk."""
    salts: NDArray[np.uint8]
    numbers: NDArray[np.float64]
    subjects: Sequence[str]
    codes: NDArray[np.intp]
    """For each row, the indexes of its fragments."""
    fragments: Sequence[bytes]
    """Serialised parts of a RecordPayload, which rows can share."""

    @classmethod
    def parse(cls, stored: bytes, numbers: int, fragments: int) -> "PersonalRows":
        """Read a chunk's payload, whose rows each have so many numbers and fragments."""
        chunk = ChunkPayload.FromString(stored)
        rows, is_narrow = len(chunk.positions), np.frombuffer(chunk.is_narrow, np.uint8) > 0
        values = np.empty((rows, numbers))
        narrow = int(is_narrow.sum())
        with np.errstate(invalid="ignore"):
            values[:, is_narrow] = np.frombuffer(chunk.narrow, "<f4").reshape(rows, narrow)
        values[:, ~is_narrow] = np.frombuffer(chunk.wide, "<f8").reshape(rows, numbers - narrow)
        shared = Fragments.FromString(zlib.decompress(chunk.fragments)).fragments[:]
        codes = np.frombuffer(chunk.codes, _code_type(shared)).reshape(rows, fragments)
        subjects = chunk.subjects[:] or [""] * rows
        if len(subjects) != rows or len(set(chunk.positions)) != rows:
            raise ValueError("the rows do not line up")
        if codes.size and codes.max() >= len(shared):
            raise ValueError("a fragment is missing")
        positions = np.frombuffer(chunk.positions, np.uint8)
        salts = np.frombuffer(chunk.salts, np.uint8).reshape(rows, SALT_BYTES)
        return cls(positions, salts, values, subjects, codes.astype(np.intp), shared)

    def serialise(self) -> bytes:
        """Write the rows as a chunk's payload. Fragments that no row uses are left out."""
        with np.errstate(over="ignore"):
            singles = self.numbers.astype("<f4")
        is_narrow = (singles.astype(np.float64).view("u8") == self.numbers.view("u8")).all(axis=0)
        used, codes = used_values(self.fragments, self.codes)
        return ChunkPayload(
            positions=self.positions.tobytes(),
            salts=self.salts.tobytes(),
            is_narrow=is_narrow.tobytes(),
            narrow=singles[:, is_narrow].tobytes(),
            wide=self.numbers[:, ~is_narrow].astype("<f8").tobytes(),
            subjects=self.subjects if any(self.subjects) else (),
            codes=codes.astype(_code_type(used)).tobytes(),
            fragments=zlib.compress(Fragments(fragments=used).SerializeToString(), 1),
        ).SerializeToString()

    def subject_key(self) -> bytes:
        """The chunk's `subject_key` column, which lists a short hash of each subject."""
        hashes = map(zlib.crc32, map(str.encode, filter(None, self.subjects)))
        return KEY_MARK + np.fromiter(hashes, "<u4").tobytes()

    def leaves(self) -> bytes:
        """The salted hash of each row, joined."""
        rows = len(self.positions)
        hashes = b"".join([sha256(fragment).digest() for fragment in self.fragments])
        by_code = np.frombuffer(hashes, np.uint8).reshape(-1, LEAF_BYTES)
        numbers = np.ascontiguousarray(self.numbers, "<f8").view(np.uint8)
        fixed = np.hstack([self.salts, numbers, by_code[self.codes].reshape(rows, -1)])
        contents = np.frombuffer(fixed.tobytes(), f"V{fixed.shape[1]}").tolist()
        if any(self.subjects):
            contents = map(bytes.__add__, contents, map(str.encode, self.subjects))
        return b"".join([sha256(content).digest() for content in contents])

    def without(self, positions: Collection[int]) -> "PersonalRows":
        """The rows that remain when those at some positions are erased."""
        keep = ~np.isin(self.positions, list(positions))
        return PersonalRows(
            self.positions[keep],
            self.salts[keep],
            self.numbers[keep],
            list(compress(self.subjects, keep)),
            self.codes[keep],
            self.fragments,
        )

    def payload(self, index: int, number_names: Sequence[str]) -> bytes:
        """One row as a serialised RecordPayload."""
        payload = RecordPayload(subject_ref=self.subjects[index])
        payload.inputs.SetInParent()
        inputs = payload.inputs.fields
        for name, number in zip(number_names, self.numbers[index].tolist(), strict=True):
            if not isnan(number):
                inputs[name].number_value = number
            elif copysign(1, number) > 0:
                inputs[name].null_value = NULL_VALUE
        # Protobuf parses concatenated messages as one that has the fields of all.
        fragments = [self.fragments[code] for code in self.codes[index].tolist()]
        return b"".join([payload.SerializeToString(), *fragments])


def used_values(
    values: Sequence[bytes], codes: NDArray[np.intp]
) -> tuple[list[bytes], NDArray[np.intp]]:
    """The values that some codes point at, and the codes as indexes of those."""
    is_used = np.bincount(codes.ravel()) > 0
    return [values[code] for code in np.flatnonzero(is_used).tolist()], is_used.cumsum()[codes] - 1


def _code_type(fragments: Sequence[bytes]) -> np.dtype[np.generic]:
    return np.min_scalar_type(len(fragments)).newbyteorder("<")
