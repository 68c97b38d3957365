"""Counts how often a hold-out recognises its file's rows, and how often it mistakes others.

Run `python -m benchmarks.validation_hold_out`. Each loan file is cut into two random halves, 200
times. The model's record is made from one half, and the other half stands for new applicants.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.protocol import print_table, read, run_parts
from loe_serve.model.row_keys import Keys, RowSketch, row_keys

DATA_SETS = ("german", "hmeq", "heloc", "taiwan", "adult", "coil2000")
TRIALS = 200
NEW_ROWS = 500


def keys_of(name: str) -> Keys:
    """The key of each row of a data set."""
    features, outcomes = read(name)
    columns = {column: values.to_numpy() for column, values in features.items()}
    return row_keys(columns, outcomes.to_numpy())


def trials(keys: Keys) -> Iterator[list[bool]]:
    """For each cut, whether each kind of table was taken to hold rows of the file."""
    rng = np.random.default_rng(0)
    for _ in range(TRIALS):
        own, new = np.array_split(rng.permutation(keys), 2)
        sketch = RowSketch.of(own)
        mixed = np.r_[own[: NEW_ROWS // 2], new[: NEW_ROWS // 2]]
        tables = (own[:30], own[:200], mixed, np.r_[own, new], new[:200], new)
        yield [sketch.overlap(table) > 0 for table in tables]


def recognition() -> None:
    """Print the share of the trials in which each kind of table was recognised."""
    kinds = ["30 of its rows", "200 of its rows", "250 own, 250 new", "The file, doubled"]
    rows = []
    for name in DATA_SETS:
        keys = keys_of(name)
        repeats = 1 - len(np.unique(keys)) / len(keys)
        rates = np.mean(list(trials(keys)), axis=0)
        rows.append([name, f"{repeats:.0%}", *(f"{rate:.1%}" for rate in rates)])
    header = ["Data set", "Repeated rows", *kinds, "200 new rows", "All new rows"]
    print_table("Tables that are recognised", header, rows)


if __name__ == "__main__":
    run_parts([recognition])
