"""A small file is read cheaply or refused, however much it would unpack to."""

import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.scoring import read_chunks
from loe_serve.tables.training import read_training_table

ROWS = 20_000


def read(path, **settings):
    return read_training_table(path, ReadOptions(), target="y", **settings)


@pytest.fixture(params=[False, True], ids=["as text", "as a dictionary"])
def long_text(request, tmp_path):
    """A few kilobytes that hold 2 GB of text in the column `notes`."""
    notes = pa.DictionaryArray.from_arrays(np.zeros(ROWS, "int32"), ["x" * 100_000])
    table = pa.table({"notes": notes, "x": np.arange(ROWS) % 4, "y": np.arange(ROWS) % 2})
    pq.write_table(table, tmp_path / "t.parquet", compression="zstd", store_schema=request.param)
    return tmp_path / "t.parquet"


def test_an_unused_parquet_column_is_not_read(long_text):
    before = pa.total_allocated_bytes()
    for chunk in read_chunks(long_text, ReadOptions(), numbers=["x"], categories={}):
        assert chunk["x"][:5].tolist() == [0, 1, 2, 3, 0]
        assert pa.total_allocated_bytes() - before < 10 << 20
    assert list(read(long_text, ignore=["notes"]).columns) == ["x"]


def test_a_used_parquet_column_is_refused_before_it_is_expanded(long_text):
    peak = pa.default_memory_pool().max_memory()
    with pytest.raises(DataError, match="unpacks to over 256 MiB"):
        read(long_text)
    assert pa.default_memory_pool().max_memory() < peak + (100 << 20)


@pytest.mark.parametrize(
    "writing",
    [
        {"row_group_size": 7},
        {"use_dictionary": False},
        {"use_dictionary": False, "column_encoding": {"a.b": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_parquet_text_is_the_same_however_it_is_stored(tmp_path, writing):
    texts = ["own", None, "rent"] * 10
    table = pa.table({"list": [[1]] * 30, "y": [0, 1] * 15, "a.b": texts})
    pq.write_table(table, tmp_path / "t.parquet", **writing)
    assert read(tmp_path / "t.parquet", ignore=["list"]).columns["a.b"].tolist() == texts
    (chunk,) = read_chunks(
        tmp_path / "t.parquet", ReadOptions(), numbers=[], categories={"a.b": []}
    )
    assert len(chunk["a.b"]) == 30
    with pytest.raises(DataError, match="'list' holds neither numbers nor text"):
        read(tmp_path / "t.parquet")


def workbook_ending_in(folder, xml):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 0], [1, 1], [2, 0]):
        book.active.append(row)
    book.save(folder / "plain.xlsx")
    with (
        zipfile.ZipFile(folder / "plain.xlsx") as plain,
        zipfile.ZipFile(folder / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as changed,
    ):
        for name in plain.namelist():
            end = b"</sheetData>"
            changed.writestr(name, plain.read(name).replace(end, xml.encode() + end))
    return folder / "t.xlsx"


def row_at(number):
    return f'<row r="{number}"><c r="A{number}"><v>5</v></c></row>'


def test_a_row_past_excels_last_is_refused(tmp_path):
    with pytest.raises(DataError, match="limit of 1,048,576 rows"):
        read(workbook_ending_in(tmp_path, row_at(2_000_000_000)))


def test_a_row_after_a_long_gap_keeps_its_number(tmp_path):
    assert (
        "the first is row 90000" in read(workbook_ending_in(tmp_path, row_at(90_000))).warnings[0]
    )


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path):
    with pytest.raises(DataError, match="unpacks to over 32 MiB"):
        read(workbook_ending_in(tmp_path, "<row/>" * 6_000_000))
