"""Streaming a file for a model that knows its columns."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.scoring import read_chunks


def read(folder: Path, content: str, **wanted: Any) -> list[dict[str, np.ndarray]]:
    (path := folder / "new.csv").write_text(content, encoding="utf-8")
    return list(read_chunks(path, ReadOptions(), **{"numbers": [], "categories": {}} | wanted))


CATEGORIES = {
    "known as written": ("1.0", ["1.0", "1"], "1.0"),
    "whole number": ("1.0", ["1"], "1"),
    "boolean": ("TRUE", ["true"], "true"),
    "code": ("007", ["7"], "007"),
    "version": ("1.10", ["1.1"], "1.10"),
    "case and spaces": (" own  HOME", ["Own home"], "Own home"),
    "NA known": ("NA", ["NA"], "NA"),
    "NA unknown": ("NA", ["EU"], None),
    "empty": ("", ["EU"], None),
    "unknown": ("Pilot", ["Office"], "Pilot"),
}


@pytest.mark.parametrize(("cell", "known", "label"), CATEGORIES.values(), ids=CATEGORIES)
def test_categories(tmp_path: Path, cell: str, known: list[str], label: str | None) -> None:
    (chunk,) = read(tmp_path, f"id,x\n1,{cell}\n", categories={"x": known})
    assert chunk["x"].tolist() == [label]


def test_takes_only_the_wanted_columns(tmp_path: Path) -> None:
    content = "note,note,X,id\na,b,1.5,007\n"
    (chunk,) = read(tmp_path, content, numbers=["x", "z"], optional=["z"], carry=["id"])
    assert {name: cells.tolist() for name, cells in chunk.items()} == {"x": [1.5], "id": ["007"]}


def test_a_gap_in_a_file_of_one_column_is_a_row(tmp_path: Path) -> None:
    (chunk,) = read(tmp_path, "x\n1.5\nNA\n2\n", numbers=["x"])
    np.testing.assert_array_equal(chunk["x"], [1.5, np.nan, 2])


def test_later_chunks_keep_the_decimal_mark(tmp_path: Path) -> None:
    chunks = read(tmp_path, "x;y\n0,5;a\n" + "5,100;a\n" * 200_000, numbers=["x"])
    assert len(chunks) > 1
    assert np.concatenate([chunk["x"] for chunk in chunks]).tolist() == [0.5] + [5.1] * 200_000


def test_parquet_types(tmp_path: Path) -> None:
    table = pa.table({"x": [Decimal("0.35"), None], "c": [1.0, np.nan], "id": [2**62 + 1, None]})
    pq.write_table(table, path := tmp_path / "new.parquet")
    (chunk,) = read_chunks(path, ReadOptions(), numbers=["x"], categories={"c": []}, carry=["id"])
    np.testing.assert_array_equal(chunk["x"], [0.35, np.nan])
    assert (chunk["c"].tolist(), chunk["id"].tolist()) == (["1", None], [str(2**62 + 1), ""])


REFUSED: dict[str, tuple[str, dict[str, Any], str]] = {
    "absent": ("dept,y\n1,2\n", {"numbers": ["debt"]}, "no column 'debt'.*did you mean 'dept'"),
    "one column for two": ("x,y\n1,2\n", {"numbers": ["x", "X"]}, "both 'x' and 'X'"),
    "word": ("x,y\nhigh,2\n", {"numbers": ["x"]}, "'x', row 2: 'high'"),
    "infinity": ("x,y\n1,2\n\nInfinity,2\n", {"numbers": ["x"]}, "'x', row 4.*infinite"),
    "two readings": ("x,y\nAb,2\n", {"categories": {"x": ["ab", "AB"]}}, "row 2.*'ab' or 'AB'"),
}


@pytest.mark.parametrize(("content", "wanted", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(tmp_path: Path, content: str, wanted: dict[str, Any], message: str) -> None:
    with pytest.raises(DataError, match=message):
        read(tmp_path, content, **wanted)
