"""Hashes rows by their content, so that they can be recognised in any order and any file format.

Model files store sums and draws of these hashes, so the definitions here must never change.
"""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.columns import Column
from loe_serve.model.values import Flags, Floats, text_form

Keys = NDArray[np.uint64]

_MOST_SKETCHED_KEYS = 16_384
_BITS_PER_KEY = 2
# Unrelated rows pass for the file's own less often than this.
_FALSE_ALARM_RATE = 1e-5
# `chance` is itself an estimate, so in a large table a smaller overlap may be only its error.
_LEAST_OVERLAP = 0.05


def row_keys(columns: Mapping[str, Column], outcomes: Column) -> Keys:
    """A 64-bit hash of each row's values and outcome.

    Columns of floats are numbers, and all others are text. Numbers count to the precision of a
    four-byte float, and text whatever its case and blanks, which can differ between copies.
    """
    keys = _cell_keys(outcomes)
    for name in sorted(columns):
        keys = _mixed(_mixed(keys) ^ _cell_keys(columns[name]))
    return keys


def checksum(keys: Keys) -> int:
    """The sum of the keys modulo 2^64, which does not depend on their order."""
    return int(keys.sum(dtype=np.uint64))


def draws(keys: Keys, weights: Floats, seed: int) -> Floats:
    """A random number from 0 to 1 for each row, decided by its key and the seed.

    Rows with equal keys are numbered in order of weight, and each number gets its own draw. So
    identical applicants can fall on both sides of a split, as they would in a shuffle.
    """
    order = np.lexsort((weights, keys))
    ordered = keys[order]
    copies = np.empty(len(keys), np.uint64)
    copies[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return _fractions(_mixed(_mixed(keys ^ _mixed(np.array([seed], np.uint64))) + copies))


@dataclass(frozen=True)
class RowSketch:
    """A coarse filter that recognises many of a file's rows together, but no single one.

    model.proto defines each field.
    """

    bits: bytes
    covered_share: float
    chance: float

    @classmethod
    def of(cls, keys: Keys) -> "RowSketch":
        """Sketch the rows with these keys."""
        distinct, copies = np.unique(keys, return_counts=True)
        covered_share = min(1.0, _MOST_SKETCHED_KEYS / len(distinct))
        covered = _fractions(distinct) < covered_share
        bits = np.zeros(8 * math.ceil(covered.sum() * _BITS_PER_KEY / 8), bool)
        bits[distinct[covered] % np.uint64(len(bits))] = True
        # A new row repeats one of the file's about as often as the file's rows repeat each other.
        repeated = float(copies[covered & (copies > 1)].sum() / copies[covered].sum())
        chance = repeated + (1 - repeated) * float(bits.mean())
        return cls(np.packbits(bits).tobytes(), covered_share, chance)

    def may_hold(self, keys: Keys) -> Flags:
        """Which rows may be the file's. The others certainly are not."""
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8)).astype(bool)
        flags: Flags = bits[keys % np.uint64(len(bits))] | ~self._covers(keys)
        return flags

    def overlap(self, keys: Keys) -> float:
        """The estimated share of the rows that are the file's, or 0 if chance could explain it.

        If a share h of the rows match, the estimate is (h - chance) / (1 - chance).
        """
        keys = keys[self._covers(keys)]
        if not len(keys) or (hits := float(self.may_hold(keys).mean())) <= self.chance:
            return 0.0
        # Chernoff's bound: n rows match this often by chance with a probability of at most
        # exp(-n * divergence).
        divergence = hits * math.log(hits / self.chance)
        if hits < 1:
            divergence += (1 - hits) * math.log((1 - hits) / (1 - self.chance))
        # Equal rows match or miss together, so they count for fewer independent ones.
        copies = np.unique(keys, return_counts=True)[1]
        independent = len(keys) ** 2 / float((copies**2).sum())
        share = (hits - self.chance) / (1 - self.chance)
        is_beyond_chance = independent * divergence > -math.log(_FALSE_ALARM_RATE)
        return share if is_beyond_chance and share >= _LEAST_OVERLAP else 0.0

    def _covers(self, keys: Keys) -> Flags:
        return _fractions(keys) < self.covered_share


def _cell_keys(column: Column) -> Keys:
    if column.dtype.kind == "f":
        with np.errstate(over="ignore"):
            short = column.astype(np.float32) + np.float32(0)  # Adding 0 turns -0 into 0.
        return np.where(np.isnan(short), 0xFFFFFFFF, short.view(np.uint32)).astype(np.uint64)
    cells = column.tolist()
    by_cell = {cell: _text_key(cell) for cell in set(cells)}
    return np.fromiter(map(by_cell.__getitem__, cells), np.uint64, len(cells))


def _text_key(cell: Any) -> int:
    text = "".join((text_form(cell) or "").casefold().split())
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def _mixed(values: Keys) -> Keys:
    """One step of SplitMix64, after which each bit depends on all of the bits before."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _fractions(keys: Keys) -> Floats:
    """Each key's upper 53 bits, as a number from 0 up to but not including 1."""
    return (keys >> np.uint64(11)).astype(np.float64) / 2.0**53
