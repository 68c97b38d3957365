"""Results are written as CSV that a spreadsheet does not run as formulas."""

import csv
import io
import subprocess
import sys

import numpy as np
import pytest

from loe_serve.tables.writing import CsvWriter

CELLS = {
    "formula": ("=1+1", "'=1+1"),
    "signed formula": ("-1+2", "'-1+2"),
    "function": ("@SUM(A1)", "'@SUM(A1)"),
    "after spaces": (" =A1", "' =A1"),
    "after a tab": ("\tx", "'\tx"),
    "carriage return": ("a\r=A1", "a\n=A1"),
    "negative label": ("-1", "-1"),
    "float": (np.float64(-1e-7), "-1e-07"),
    "comparison": ("<=50K", "<=50K"),
    "quotes": ('a,"b"', 'a,"b"'),
    "none": (None, ""),
    "nan": (float("nan"), ""),
}


@pytest.mark.parametrize(("cell", "written"), CELLS.values(), ids=CELLS)
def test_cells(cell: object, written: str) -> None:
    writer = CsvWriter(stream := io.StringIO(), ["=name", "n"])
    writer.write([[cell], [1]])
    stream.seek(0)
    assert list(csv.reader(stream)) == [["'=name", "n"], [written, "1"]]


def test_the_writer_and_the_options_load_no_large_library() -> None:
    code = (
        "import sys, loe_serve.tables.options, loe_serve.tables.writing;"
        "print({'numpy', 'pandas', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
