"""Files saved in common ways read the same as a clean file, or are refused with the cause."""

import gzip
import io
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.training import read_training_table

CLEAN = "income,city,status\n5100.5,Köln,good\n980,Bonn,bad\n,Köln,good\n"
HEADER, BODY = CLEAN.split("\n", 1)
ROWS: list[list[Any]] = [
    ["income", "city", "status"],
    [5100.5, "Köln", "good"],
    [980, "Bonn", "bad"],
    [None, "Köln", "good"],
]
MANY_ROWS = "1.5,Bonn,good\n" * 90_000  # More than one block.


def workbook(**sheets: list[list[Any]]) -> bytes:
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def parquet(**changed: Any) -> bytes:
    columns = {name: list(cells) for name, *cells in zip(*ROWS, strict=True)}
    pq.write_table(pa.table(columns | changed), stream := io.BytesIO())
    return stream.getvalue()


def read(folder: Path, content: str | bytes, options: dict[str, Any]) -> dict[str, list[Any]]:
    path = folder / "loans"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_training_table(path, ReadOptions(**options), target="status")
    columns = table.columns | {"status": table.target}
    return {name: [c if c == c else None for c in cells] for name, cells in columns.items()}


SAME: dict[str, tuple[str | bytes, dict[str, Any]]] = {
    "clean": (CLEAN, {}),
    "gzip": (gzip.compress(CLEAN.encode()), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "named delimiter": (CLEAN.replace(",", ":"), {"delimiter": ":"}),
    "semicolons and decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {}),
    "byte-order mark": ("\ufeff" + CLEAN, {}),
    "windows line ends": (CLEAN.replace("\n", "\r\n"), {}),
    "no last line end": (CLEAN.strip(), {}),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n  \n"), {}),
    "title": ("Loans, first quarter\n\n" + CLEAN, {}),
    "padded title": ("Loans,,\n,,\n" + CLEAN, {}),
    "full-width title": ("a,b,c\n" + CLEAN, {"header_row": 2}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "trailing separator": (CLEAN.replace("\n", ",\n"), {}),
    "trailing separator on the header": (f"{HEADER},\n{BODY}", {}),
    "trailing separator on the rows": (HEADER + "\n" + BODY.replace("\n", ",\n"), {}),
    "usual missing": (CLEAN.replace("\n,", "\nn/a,"), {}),
    "own missing": (CLEAN.replace("\n,", "\n-999,"), {"missing": ("-999",)}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "units row": (f"{HEADER}\nEUR,,-\n{BODY}", {"skip_row": ("2",)}),
    "renamed twin": (CLEAN.replace("city", "income"), {"rename": ("2=city",)}),
    "parquet": (parquet(), {}),
    "parquet dictionary": (
        parquet(city=pa.array(["Köln", "Bonn", "Köln"]).dictionary_encode()),
        {},
    ),
    "xlsx": (workbook(loans=ROWS), {}),
    "xlsx title": (workbook(loans=[["Loans"], [], *ROWS]), {}),
    "xlsx sheet": (workbook(notes=[["x"]], loans=ROWS), {"sheet": "loans"}),
    "xlsx stored numbers ignore the mark": (workbook(loans=ROWS), {"decimal": ","}),
}


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_reads_like_the_clean_file(
    tmp_path: Path, content: str | bytes, options: dict[str, Any]
) -> None:
    assert read(tmp_path, content, options) == {name: c for name, *c in zip(*ROWS, strict=True)}


REFUSED: dict[str, tuple[str | bytes, dict[str, Any], str]] = {
    "empty": ("", {}, "is empty"),
    "header only": (HEADER, {}, "no rows"),
    "header and line end": (HEADER + "\n", {}, "no rows"),
    "binary": (bytes(range(256)), {}, "not utf-8 text"),
    "other encoding": (CLEAN.encode("cp1252"), {}, "--encoding"),
    "late other encoding": (
        f"{HEADER}\n{MANY_ROWS}{BODY}".encode("cp1252"),
        {},
        "line 90002.*--enc",
    ),
    "ragged and undecodable": (f"{HEADER}\n{MANY_ROWS}1,Köln".encode("cp1252"), {}, "--encoding"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], {}, "cut short"),
    "late cut gzip": (gzip.compress((CLEAN + MANY_ROWS).encode())[:-12], {}, "cut short"),
    "cut parquet": (parquet()[:-20], {}, "Parquet file is damaged"),
    "cut xlsx": (workbook(loans=ROWS)[:-99], {}, "not a readable xlsx"),
    "nested parquet": (parquet(city=[[1], [2], [3]]), {}, "'city'.*--ignore"),
    "short row": (CLEAN + "\n1,Bonn\n", {}, "row 6 has 2 cells.*--skip-row 6"),
    "long row": (CLEAN + "5,100,Bonn,bad\n", {}, "row 5 has 4 cells"),
    "open quote": (CLEAN.replace("bad", '"bad'), {}, "row 3.*never closed"),
    "units row": (f"{HEADER}\nEUR,,-\n{BODY}", {}, "'income', row 2: 'EUR'.*--skip-row 2"),
    "rows count as in the file": (
        f"Loans\n\n{CLEAN} \n{MANY_ROWS}x,Bonn,bad",
        {},
        "row 90008: 'x'",
    ),
    "twin columns": (CLEAN.replace("city", "income"), {}, "1 and 2.*row 1.*--rename 2="),
    "two sheets": (workbook(a=ROWS, b=ROWS), {}, "'a', 'b' with --sheet"),
    "unknown sheet": (workbook(a=ROWS), {"sheet": "b"}, "no sheet 'b'"),
    "too wide": (",".join(f"c{n}" for n in range(2_001)), {}, "limit is 2,000"),
    "header beyond the end": (CLEAN, {"header_row": 9}, "--header-row 9"),
    "unknown encoding": (CLEAN, {"encoding": "rot13"}, "--encoding"),
    "long delimiter": (CLEAN, {"delimiter": ";;"}, "--delimiter"),
    "unknown mark": (CLEAN, {"decimal": "x"}, "--decimal"),
    "row that is no number": (CLEAN, {"skip_row": ("units",)}, "--skip-row"),
    "rename without position": (CLEAN, {"rename": ("city=town",)}, "POSITION=NAME"),
    "unknown text column": (CLEAN, {"text": ("cty",)}, "--text.*did you mean 'city'"),
}


@pytest.mark.parametrize(("content", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_refuses_in_one_line(
    tmp_path: Path, content: str | bytes, options: dict[str, Any], message: str
) -> None:
    with pytest.raises(DataError, match=message) as caught:
        read(tmp_path, content, options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("name", "message"), [("absent.csv", "No such file"), ("", "a folder")])
def test_refuses_what_is_not_a_file(tmp_path: Path, name: str, message: str) -> None:
    with pytest.raises(DataError, match=message):
        read_training_table(tmp_path / name, ReadOptions(), target="status")
