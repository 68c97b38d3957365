"""Percentages, money and files without a header, and that a model reads them as the reader does."""

import csv
import random
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loe_serve import LoEClassifier
from loe_serve.client.rows import fill_features
from loe_serve.errors import DataError
from loe_serve.model.features import Feature, Kind, Profile
from loe_serve.model.notation import Notation
from loe_serve.operations.reading import feature_chunks
from loe_serve.operations.train import Trainer, read_training_data
from loe_serve.operations.train_settings import ColumnRoles, EstimatorKind, TrainSettings
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.training import read_training_table
from loe_serve.v1 import decision_pb2, model_pb2

RELEASED = Feature("x", Kind.NUMBER, profile=Profile(marks=(0.1, 0.3), rows_at_most=(5, 9)))
PLAIN = replace(RELEASED, forgiving=True, profile=Profile(marks=(10, 30), rows_at_most=(5, 9)))
RATE = replace(PLAIN, unit="%", decimal_mark=".")
EUROS = replace(PLAIN, unit="€", decimal_mark=",")


def as_csv(folder, cells):
    with (path := folder / "data.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("x", "y"), *((c, "ab"[i % 2]) for i, c in enumerate(cells))])
    return path


def as_xlsx(folder, values, *formats):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    for row, value in enumerate(values):
        book.active.append([value, "ab"[row % 2]])
        book.active.cell(row + 2, 1).number_format = formats[row % len(formats)]
    book.save(path := folder / "data.xlsx")
    return path


def learn(path, **options):
    return read_training_table(path, ReadOptions(**options), target="y", keep=["x"])


def score(path, feature, **options):
    (chunk,) = feature_chunks([feature], path, ReadOptions(**options))
    return chunk["x"].tolist()


@pytest.mark.parametrize(
    ("cells", "values", "unit", "mark"),
    [
        (["15.75%", " 7 %", "-0.5%", "-999"], [15.75, 7, -0.5, -999], "%", "."),
        (["%15,75", "(2,5%)"], [15.75, -2.5], "%", ","),
        (["$62,500.00 ", "($5.50)", "$(3)", "-$1", "$ -  "], [62500, -5.5, -3, -1, 0], "$", "."),
        (["$62,500", "$900"], [62500, 900], "$", "."),
        (["1.234,50 €", "2.000 €", "3,10- €"], [1234.5, 2000, -3.1], "€", ","),
        (["CHF 1'200.50", "CHF5"], [1200.5, 5], "CHF", "."),
        (["R$ 1.200,00", "R$ 3,00"], [1200, 3], "R$", ","),
        (["Rs.1,00,000", "Rs. 500"], [100000, 500], "Rs.", "."),
        (["1.200,- €", "5,--€", "-7,\u2013 €"], [1200, 5, -7], "€", ","),
        (["Fr. 1'200.-", "Fr.-5"], [1200, -5], "Fr.", "."),
        (["R 1 200.50", "R300"], [1200.5, 300], "R", "."),
        (["1.200,50 TL", "3 TL"], [1200.5, 3], "TL", ","),
        (["1 200 zł", "5 zł"], [1200, 5], "zł", "."),
    ],
)
def test_usual_notations(tmp_path, cells, values, unit, mark):
    table = learn(as_csv(tmp_path, cells))
    assert table.columns["x"].tolist() == values
    assert table.notations == {"x": Notation(unit, mark)}
    assert [Notation(unit, mark).read(cell) for cell in cells] == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "€6"], r"row 3: '€6' is in €, but the column also has \$"),
        (["5%", "0.07"], "row 3.*may be a fraction"),
        (["62.500 €", "900 €"], "--decimal"),
        (["$5 USD", "$6 USD"], "one unit"),
        (["$5", "$6", "($7"], "row 4.*not a plain number"),
        ([*map(str, range(30)), "refused"], "--missing"),
    ],
)
def test_refusals_do_not_advise_categories(tmp_path, cells, message):
    with pytest.raises(DataError, match=message) as caught:
        learn(as_csv(tmp_path, cells))
    assert "--text" not in str(caught.value)


@pytest.mark.parametrize("cells", [["36 MTH", "60 MTH"], ["ABC1", "ABC2"], ["R1", "R2"]])
def test_codes_are_not_money(tmp_path, cells):
    assert learn(as_csv(tmp_path, cells)).columns["x"].tolist() == cells


def test_quantities_in_an_unknown_unit_are_pointed_out(tmp_path):
    path = as_csv(tmp_path, [f"${n}.5K" for n in range(40)])
    (warning,) = learn(path).warnings
    assert "seems to hold quantities" in warning
    assert not learn(path, text=("x",)).warnings
    assert not learn(as_csv(tmp_path, [f"A{n}" for n in range(40)])).warnings
    with pytest.raises(DataError, match="write them as plain numbers"):
        learn(as_csv(tmp_path, [f"{n} bps" for n in range(1_100)]))


@pytest.mark.parametrize("seed", range(40))
def test_a_feature_reads_text_as_the_file_reader_does(tmp_path, seed):
    rng = random.Random(seed)
    unit, mark = rng.choice(["%", "$", "€", "USD", "kr.", "US$"]), rng.choice(".,")
    group = rng.choice(["", " ", "'", "\u202f", ",."[mark == ","]])
    shapes = ["{u}{s}{d}", "{d}{s}{u}", "-{u}{d}", "{u}{s}\u2212{d}", "({d}{s}{u})", "{u}({d}) "]
    shapes += ["{d}-{s}{u}", "+{d}{u}", "n/a", ""]
    cells = [f"1{mark}5{unit}"]
    for _ in range(40):
        digits = f"{10 ** rng.uniform(0, 9):,.{rng.choice([0, 2, 4])}f}"
        digits = digits.translate(str.maketrans({",": group, ".": mark}))
        cells.append(rng.choice(shapes).format(u=unit, d=digits, s=rng.choice(["", " ", "\xa0"])))
    table = learn(path := as_csv(tmp_path, cells))
    assert table.notations["x"] == Notation(unit, mark)
    feature = replace(PLAIN, unit=unit, decimal_mark=mark)
    read = np.array([feature.read(cell) for cell in cells], dtype=float)
    np.testing.assert_array_equal(table.columns["x"], read)
    np.testing.assert_array_equal(score(path, feature), read)


@pytest.mark.parametrize("text", ["$5", "1,2,3 €", "(5 €", "€5€", "5.125", "1e999 €", "five"])
def test_a_feature_refuses_other_text(text):
    with pytest.raises(DataError, match="feature 'x' takes a"):
        EUROS.read(text)


def test_scoring_follows_the_models_notation(tmp_path):
    assert score(as_csv(tmp_path, ["1.200 €"]), EUROS) == [1200]
    assert score(as_csv(tmp_path, ["R5"]), replace(RATE, unit="R")) == [5]
    assert score(as_csv(tmp_path, ["5.125"]), EUROS) == [5.125]
    assert score(as_csv(tmp_path, ["$1,200.00"]), PLAIN) == [1200]
    with pytest.raises(DataError, match=r"is in \$, but the model was trained on €"):
        score(as_csv(tmp_path, ["$5"]), EUROS)
    for feature in (RELEASED, PLAIN):
        with pytest.raises(DataError, match=r"15% could mean 15 or 0\.15"):
            score(as_csv(tmp_path, ["15%"]), feature)
    with pytest.warns(UserWarning, match="seems to hold fractions"):
        score(as_csv(tmp_path, ["0.15"] * 20), RATE)


def test_percent_cells(tmp_path):
    path = as_xlsx(tmp_path, [0.1575, 0.07, 14.35 / 100, 1], "0.00%")
    table = learn(path)
    assert table.columns["x"].tolist() == score(path, RATE) == [15.75, 7, 14.35, 100]
    assert table.notations["x"].unit == "%"
    assert score(path, RELEASED)[:2] == [0.1575, 0.07]
    with pytest.raises(DataError, match="percent cell"):
        score(path, PLAIN)


@pytest.mark.parametrize(
    ("number_format", "unit"),
    [
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$"),
        ("#,##0.00\\ [$€-407]", "€"),
        ("[$USD] #,##0;[Red]-0", "USD"),
        ('0.0"%"', "%"),
        ("[$-409]#,##0_€", None),
    ],
)
def test_other_formats_give_a_unit_and_no_scale(tmp_path, number_format, unit):
    table = learn(as_xlsx(tmp_path, [1.125, 2500], number_format))
    assert table.columns["x"].tolist() == [1.125, 2500]
    assert table.notations == ({"x": Notation(unit, ".")} if unit else {})


def test_mixed_currency_formats(tmp_path):
    path = as_xlsx(tmp_path, [1, 2], '"$"0', '"£"0')
    with pytest.raises(DataError, match=r"row 3.*is in £"):
        learn(path)
    assert score(path, RELEASED) == [1, 2]


def test_training_stores_the_notation_from_a_file_and_from_a_frame(tmp_path):
    frame = pd.DataFrame({"x": [f"{n % 20},5 %" for n in range(100)]})
    frame["y"] = ["bad" if n % 20 > 9 else "good" for n in range(100)]
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    data = read_training_data(path, ReadOptions(), ColumnRoles(target="y"))
    from_file = Trainer(data, TrainSettings(kind=EstimatorKind.TREE_LEAGUE)).fit()
    with pytest.warns(UserWarning, match=r"15,75% is the number 15\.75"):
        from_frame = LoEClassifier().fit(frame[["x"]], frame["y"]).model_
    for model in (from_file, from_frame):
        assert model.features[0].notation == Notation("%", ",")
        assert model.predict(frame).tolist() == frame["y"].tolist()
        assert model.predict({"x": [2.5, 17.5]}).tolist() == ["good", "bad"]


@pytest.mark.parametrize("row", ["A1,{n},{m}", "{n},{m},7", "own,{word},bad", "$5.{n},NA,{m}%"])
def test_no_header(tmp_path, row):
    lines = [row.format(n=n + 5, m=n % 2, word=["car", "tv"][n % 2]) for n in range(12)]
    (path := tmp_path / "data.csv").write_text("\n".join(lines))
    for options in (ReadOptions(), ReadOptions(rename=("1=x",))):
        with pytest.raises(DataError, match=r"seems to have no header.*--no-header"):
            list(feature_chunks([RELEASED], path, options))
    feature = Feature("column_1", Kind.CATEGORY)
    (chunk,) = feature_chunks([feature], path, ReadOptions(no_header=True))
    assert chunk["column_1"].tolist() == [line.split(",")[0] for line in lines]


@pytest.mark.parametrize("header", ["0,1,2", "2023,2024,y", "income,60,y"])
def test_numbers_can_be_names(tmp_path, header):
    rows = [f"{n * 7 % 5},{n % 3}.5,{'ab'[n % 2]}" for n in range(12)]
    (path := tmp_path / "data.csv").write_text("\n".join([header, *rows]))
    *names, target = header.split(",")
    assert list(read_training_table(path, ReadOptions(), target=target).columns) == names


@pytest.mark.parametrize("seed", range(30))
def test_every_training_cell_matches_its_category(tmp_path, seed):
    rng = random.Random(seed)
    pool = ["own", " Own", "OWN ", "o wn", "NA", " na", "Null", "1", "1.0", "1.000", "TRUE", "yes"]
    pool += ["Straße", "STRASSE", "é", "e\u0301", "É", "\ufb01n", "fin", "\u2003own", "", " "]
    cells = ["car", "tv", "van", "car", *rng.sample(pool, 8)] * 2
    path = as_csv(tmp_path, cells)
    learned = learn(path, text=("x",) if seed % 2 else ()).columns["x"].tolist()
    categories = tuple(sorted(set(learned) - {None}))
    feature = Feature("x", Kind.CATEGORY, categories=categories, forgiving=True)
    assert [feature.read(cell) for cell in cells] == learned == score(path, feature)


def test_four_byte_floats_and_booleans(tmp_path):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"x": np.float32([0.38, 0.4]), "y": ["a", "b"]}), path)
    assert learn(path).columns["x"].tolist() == score(path, PLAIN) == [0.38, 0.4]
    assert score(path, RELEASED) == np.float32([0.38, 0.4]).tolist()
    flag = replace(PLAIN, profile=Profile(marks=(0, 1), rows_at_most=(5, 9)))
    pq.write_table(pa.table({"x": [True, False]}), path)
    assert score(path, flag) == score(as_csv(tmp_path, ["TRUE", "0"]), flag) == [1, 0]


@pytest.mark.parametrize("forgiving", [True, False])
def test_the_client_sends_a_four_byte_float_as_the_model_reads_it(forgiving):
    sent, value = decision_pb2.DecideRequest().features, np.float32(0.38)
    fill_features(sent, {"x": value}, lambda _: model_pb2.Feature(forgiving=forgiving))
    assert sent["x"] == replace(PLAIN, forgiving=forgiving).read(value)
