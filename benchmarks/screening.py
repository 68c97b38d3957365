"""Counts the alarms that screening raises on the public data sets, and times it on a large file.

Run `python -m benchmarks.screening [alarms] [speed]`.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.protocol import CREDIT, KEEL, REGRESSION, print_table, read, run_parts
from loe_serve.screening.findings import Screening
from loe_serve.screening.screen import screen
from loe_serve.screening.wording import codes_text
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.training import read_training_table

KINDS = ("identifier", "codes", "leak", "rare categories")
LARGE_ROWS = 1_000_000


def is_true_code(data_set: str, column: str, code: float) -> bool:
    """Whether a value is known to be a code. No set is known to hold an ID or a leak."""
    match data_set:
        case "heloc":
            return code in (-7, -8, -9)
        case "taiwan":  # repayment statuses among months of delay
            return column.startswith("PAY_") and "AMT" not in column and code in (-1, -2)
        case "adult":  # the census caps capital gains
            return column.replace("_", "-") == "capital-gain" and code == 99999
    return False


def _alarms(name: str, found: Screening) -> Iterator[tuple[str, bool, str]]:
    """Each alarm's kind, whether it is true, and its column."""
    for column in found.identifiers:
        yield "identifier", False, column
    for own in found.columns:
        if own.codes:
            is_true = all(is_true_code(name, own.name, code) for code in own.codes)
            yield "codes", is_true, f"{own.name} ({codes_text(own.codes, ', ')})"
        if own.leak:
            yield "leak", False, own.name
        if own.rare:  # a count of rows, so it cannot be false
            yield "rare categories", True, own.name


def alarms() -> None:
    """Screen each whole set as `loe train` does, with no codes declared."""
    rows, totals, all_columns = [], Counter[tuple[str, bool]](), 0
    for name in dict.fromkeys((*CREDIT, *KEEL, *REGRESSION)):
        X, y = read(name)
        with tempfile.TemporaryDirectory() as folder:
            X.join(y).to_csv(path := Path(folder, "data.csv"), index=False)
            table = read_training_table(path, ReadOptions(), target=str(y.name))
        found = list(_alarms(name, screen(table, is_quantity=name in REGRESSION)))
        counts = Counter((kind, is_true) for kind, is_true, _ in found)
        false = "; ".join(f"{kind}: {column}" for kind, is_true, column in found if not is_true)
        rows.append([name, X.shape[1], *_cells(counts), false])
        totals, all_columns = totals + counts, all_columns + X.shape[1]
    rows.append(["All", all_columns, *_cells(totals), ""])
    header = ["Data set", "Columns", *map(str.capitalize, KINDS), "The false alarms"]
    print_table("Columns with an alarm: true / false", header, rows)


def _cells(counts: Counter[tuple[str, bool]]) -> list[str]:
    return [f"{counts[kind, True]} / {counts[kind, False]}" for kind in KINDS]


def speed() -> None:
    """Compare the processor time of screening with that of reading the same file."""
    X, y = read("adult")
    large = X.join(y).sample(LARGE_ROWS, replace=True, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        large.to_csv(path := Path(folder, "data.csv"), index=False)
        start = time.process_time()
        table = read_training_table(path, ReadOptions(), target=str(y.name))
    middle = time.process_time()
    screen(table)
    reading, screening = middle - start, time.process_time() - middle
    print_table(
        f"{LARGE_ROWS:,} rows drawn from adult",
        ["Reading (s)", "Screening (s)", "Ratio"],
        [[f"{reading:.1f}", f"{screening:.1f}", f"{screening / reading:.2f}"]],
    )


if __name__ == "__main__":
    run_parts([alarms, speed])
