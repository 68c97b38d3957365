"""Reading a file for training: each column's kind and values, and what is left out."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.training import read_training_table

NO_OPTIONS = ReadOptions()


def save(folder: Path, separator: str = ",", **columns: Iterable[Any]) -> Path:
    """Write the columns as a CSV file. A feature `age` and a target `y` are added if absent."""
    cells = {name: list(values) for name, values in columns.items()}
    length = len(next(iter(cells.values())))
    cells = {"age": [30] * length, "y": [1] * length} | cells
    with (path := folder / "loans.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows(
            [cells, *zip(*cells.values(), strict=True)]
        )
    return path


TEXT = {"text": ("x",)}
VALUES: dict[str, tuple[list[str], dict[str, Any], list[Any], str]] = {
    "exact": (["0.1", "9007199254740993", "1e-320"], {}, [0.1, 2.0**53, 1e-320], ""),
    "gaps among numbers": (["1", "?", "None", "-", "NA"], {}, [1, None, None, None, None], ""),
    "proven thousands": (["5,100", "1,234.5"], {}, [5100, 1234.5], ""),
    "proven decimal comma": (["5,100", "0,35"], {}, [5.1, 0.35], ""),
    "given point": (["5,100", "7"], {"decimal": "."}, [5100, 7], ""),
    "given comma": (["5.100", "7,5"], {"decimal": ","}, [5100, 7.5], ""),
    "typeset": (["\N{MINUS SIGN}3", "1 200", "1'200.5"], {}, [-3, 1200, 1200.5], ""),
    "padded code": (["007", "12"], {}, [7, 12], "'007' is read as a number"),
    "code as text": (["007", "1.10", "1.0", "NA"], TEXT, ["007", "1.10", "1", "NA"], ""),
    "NA": (["EU", "NA"], {}, ["EU", None], "'NA' is read as missing"),
    "real answers": (["none", "?", "t", "f"], {}, ["none", "?", "t", "f"], ""),
    "booleans": (["TRUE", "False", ""], {}, ["true", "false", None], ""),
    "case": (["own  home", "Own home", "Own home"], {}, ["Own home"] * 3, "read as one"),
    "case as text": (["a", "A"], TEXT, ["a", "A"], ""),
}


@pytest.mark.parametrize(("cells", "options", "values", "warning"), VALUES.values(), ids=VALUES)
def test_values(
    tmp_path: Path, cells: list[str], options: dict[str, Any], values: list[Any], warning: str
) -> None:
    table = read_training_table(save(tmp_path, x=cells), ReadOptions(**options), target="y")
    assert [cell if cell == cell else None for cell in table.columns["x"]] == values
    assert [warning in text for text in table.warnings] == ([True] if warning else [])


REFUSED = {
    "stray word": (",", ["1", "2", "two"], "'x', row 4: 'two'.*--missing.*--text 'x'"),
    "frequent stray word": (",", ["1", "2", *["unknown"] * 9], "row 4: 'unknown'"),
    "ambiguous comma": (",", ["980", "5,100"], "'x', row 3: '5,100'.*--decimal"),
    "ambiguous point": (";", ["980", "5.100"], "'x', row 3: '5.100'.*--decimal"),
    "both marks": (",", ["1.5", "2.5", "258,79"], "row 4: '258,79'.*--decimal"),
    "infinity": (",", ["1", "-inf"], "row 3: '-inf' is infinite"),
    "overflow": (",", ["1", "1e999"], "row 3: '1e999' is infinite"),
    "many categories": (",", [f"c{n}" for n in range(1_001)] * 2, "more than 1,000 categories"),
}


@pytest.mark.parametrize(("separator", "cells", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_values(tmp_path: Path, separator: str, cells: list[str], message: str) -> None:
    with pytest.raises(DataError, match=message):
        read_training_table(save(tmp_path, separator, x=cells), NO_OPTIONS, target="y")


SCREENED: dict[str, tuple[Iterable[Any], bool]] = {
    "customerID": (range(5_000, 9_000, 100), True),
    "account_no": (range(5_000, 9_000, 100), True),
    "index": (range(5_000, 9_000, 100), True),
    "row": (range(1, 41), True),
    "applicant": ([f"A{n}" for n in range(40)], True),
    "opened": (["2024-01-15", "2024-02-03 10:00:00"], True),
    "closed": (["15/01/2024", "3 Feb 2024"], True),
    "start_date": ([45306, 45325], True),
    "unfilled": (["", ""], True),
    "paid_to_date": ([45306, 45325], False),
    "income": (range(5_000, 9_000, 100), False),
    "amount_paid": (range(5_000, 5_040), False),
    "branch_id": ([1, 2] * 20, False),
    "month": (["may", "jun"] * 20, False),
}


@pytest.mark.parametrize("name", SCREENED)
def test_ids_and_dates_are_left_out_unless_kept(tmp_path: Path, name: str) -> None:
    cells, is_left_out = SCREENED[name]
    path = save(tmp_path, ",", **{name: cells})
    table = read_training_table(path, NO_OPTIONS, target="y")
    assert (name not in table.columns) == is_left_out
    assert any(f"--keep {name!r}" in text for text in table.warnings) == is_left_out
    assert name in read_training_table(path, NO_OPTIONS, target="y", keep=[name]).columns


TARGETS = {
    "whole": (["1.0", "-1"], np.int64, [1, -1]),
    "fractions": (["1.5", "2"], np.float64, [1.5, 2]),
    "booleans": (["TRUE", "false"], np.bool_, [True, False]),
    "words": (["good", " bad"], np.object_, ["good", "bad"]),
}


@pytest.mark.parametrize(("cells", "kind", "values"), TARGETS.values(), ids=TARGETS)
def test_targets(tmp_path: Path, cells: list[str], kind: type, values: list[Any]) -> None:
    path = save(tmp_path, y=["", *cells, "N/A"], age=["total", 20, 30, 40], w=[0, 1, 2.5, 1])
    table = read_training_table(path, NO_OPTIONS, target="y", weight="w")
    assert (table.target.dtype, table.target.tolist()) == (kind, values)
    assert {name: list(column) for name, column in table.columns.items()} == {"age": [20, 30]}
    np.testing.assert_array_equal(table.weights, [1, 2.5])
    assert table.warnings == ["2 of 4 rows have no 'y' and are left out (the first is row 2)"]


@pytest.mark.parametrize(
    ("stray", "rows", "doubt"),
    [("defualt", 8, "looks like 'default'"), ("Total", 1, "is in only 1 of the rows")],
)
def test_a_stray_label_is_pointed_out_and_can_be_left_out(tmp_path, stray, rows, doubt):
    path = save(tmp_path, y=["repaid"] * 30 + ["default"] * 9 + [stray] * rows)
    (warning,) = read_training_table(path, NO_OPTIONS, target="y").warnings
    assert f"{stray!r} {doubt} (the first is row 41)" in warning
    mended = read_training_table(path, ReadOptions(missing=(stray,)), target="y")
    assert set(mended.target) == {"repaid", "default"}


def test_labels_that_are_alike_on_purpose_raise_no_doubt(tmp_path):
    labels = ["paid", "unpaid", "grade A", "grade B", "class1", "class10", "class01", "A", "AA"]
    assert not read_training_table(save(tmp_path, y=labels * 9), NO_OPTIONS, target="y").warnings


def test_a_row_of_totals_is_refused(tmp_path):
    debts, bad = [*range(100, 130), 3435], [0, 1] * 15 + [15]
    path = save(tmp_path, debt=debts, y=bad)
    with pytest.raises(DataError, match=r"row 32 holds the totals.*--skip-row 32"):
        read_training_table(path, NO_OPTIONS, target="y")
    assert read_training_table(path, ReadOptions(skip_row=("32",)), target="y").target.max() == 1
    outlier = save(tmp_path, debt=[*debts[:-1], 9999], y=[*bad[:-1], 1])
    assert len(read_training_table(outlier, NO_OPTIONS, target="y").target) == 31


def test_accents_have_one_form_however_they_were_saved(tmp_path: Path) -> None:
    table = read_training_table(save(tmp_path, town=["Ko\u0308ln", "Bonn"]), NO_OPTIONS, target="y")
    assert table.columns["town"].tolist() == ["K\u00f6ln", "Bonn"]


def test_a_question_mark_in_a_numeric_target_is_a_gap(tmp_path: Path) -> None:
    table = read_training_table(save(tmp_path, y=[0, "?", 1]), NO_OPTIONS, target="y")
    assert table.target.tolist() == [0, 1]


ROLES: dict[str, tuple[dict[str, Any], str]] = {
    "unknown target": ({"target": "yy"}, "--target.*did you mean 'y'"),
    "unknown weight": ({"weight": "dept"}, "--weight.*did you mean 'debt'"),
    "unknown ignored": ({"ignore": ["aeg"]}, "--ignore.*did you mean 'age'"),
    "negative weight": ({"weight": "debt"}, "row 3: '-1' cannot be a --weight"),
    "no features": ({"ignore": ["age", "debt"]}, "no column is left"),
}


@pytest.mark.parametrize(("roles", "message"), ROLES.values(), ids=ROLES)
def test_refused_roles(tmp_path: Path, roles: dict[str, Any], message: str) -> None:
    with pytest.raises(DataError, match=message):
        read_training_table(save(tmp_path, debt=[1, -1]), NO_OPTIONS, **{"target": "y"} | roles)


@pytest.mark.parametrize(
    ("name", "target", "features", "texts"),
    [
        ("adult", "income", 14, 8),
        ("german", "credit_risk", 20, 13),
        ("hmeq", "BAD", 12, 2),
        ("mushroom", "Class", 22, 22),
    ],
)
def test_public_data(data_folder: Path, name: str, target: str, features: int, texts: int) -> None:
    table = read_training_table(data_folder / f"{name}.csv.gz", NO_OPTIONS, target=target)
    kinds = [column.dtype for column in table.columns.values()]
    assert (len(kinds), kinds.count(np.dtype(object)), table.warnings) == (features, texts, [])
