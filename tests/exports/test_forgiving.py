"""The exports read a value as the model does, however it is spelled or stored."""

from dataclasses import replace

import numpy as np
import pytest

from loe_exporters import to_onnx, to_sql
from loe_serve import ExportError
from loe_serve.model.features import Feature, Kind, Profile
from loe_serve.model.four_byte import as_decimals
from loe_serve.model.notation import Notation
from tests.exports.conftest import ENGINES
from tests.exports.engines import UNSEEN, onnx_features, reading, sql_features
from tests.formulas import INPUTS, parsed
from tests.service.support import clause, rule, rule_set

CATEGORIES = ("36 months", "Own", "OWN", "Écolé", "a.b|[c]\\", "O'Brien", "7", "yes", "no", "NA")
TEXTS = [
    *CATEGORIES,
    *(" 36 months", "36\tMONTHS\r\n", "36\N{NO-BREAK SPACE}months", "36 month", "own", "Own "),
    *("ÉCOLÉ", "e\u0301cole\u0301", "ecole", "A.B|[C]\\", "axb|[c]\\", "o'brien", "7.0", "07"),
    *("TRUE", "f", "na", "n/a", " null ", "\\N", "  ", "", None, "😀"),
]


def category(*categories):
    profile = Profile(1, (1,) * len(categories))
    return Feature("c", Kind.CATEGORY, (), categories, profile, forgiving=True)


def meanings(feature, values):
    return [own if own in (None, *feature.categories) else UNSEEN for own in values]


def test_onnx_matches_spellings_as_the_model_does():
    many = [f"Branch {number} of the north" for number in range(300)]
    feature, texts = category(*CATEGORIES, *many), [*TEXTS, *map(str.upper, many)]
    for rows in (texts, ["Own"], []):
        found = onnx_features(reading(feature), {"c": np.array(rows, object)})["c"]
        assert found == meanings(feature, map(feature.read, rows))


def test_sql_matches_spellings_as_the_model_does(database):
    feature = category(*CATEGORIES)
    found = sql_features(database, reading(feature), {"c": "text"}, [[text] for text in TEXTS])
    assert meanings(feature, found["c"]) == meanings(feature, map(feature.read, TEXTS))


@pytest.mark.parametrize(
    ("sql_type", "stored", "expected"),
    [("boolean", True, "yes"), ("char(12)", "36 months", "36 months"), ("float8", 7.0, "7")],
)
def test_a_category_may_be_stored_in_another_type(database, sql_type, stored, expected):
    model = reading(category(*CATEGORIES))
    assert sql_features(database, model, {"c": sql_type}, [[stored], [None]]) == {
        "c": [expected, None]
    }


def test_a_model_that_does_not_forgive_keeps_its_exact_matching(database):
    model = reading(replace(category("own"), forgiving=False))
    texts = ["own", "Own", "NA"]
    assert sql_features(database, model, {"c": "text"}, [[text] for text in texts])["c"] == texts
    assert onnx_features(model, {"c": np.array(texts, object)})["c"] == ["own", UNSEEN, UNSEEN]


@pytest.mark.parametrize(("sql_type", "values"), [("boolean", [True, False]), ("int", [1, 0])])
def test_a_flag_takes_booleans(database, sql_type, values):
    flag = Feature("x", Kind.NUMBER, profile=Profile(1, (), (0.0, 1.0), (1, 2)), forgiving=True)
    found = sql_features(database, reading(flag), {"x": sql_type}, [[v] for v in (*values, None)])
    assert found["x"] == [1, 0, None]


# SQLite has no four-byte type.
@pytest.mark.parametrize("database", [own for own in ENGINES if own != "sqlite"], indirect=True)
def test_a_four_byte_operand_is_read_as_its_decimal(database):
    rng = np.random.default_rng(0)
    stored = (rng.normal(size=2000) * 10.0 ** rng.integers(-6, 12, 2000)).astype(np.float32)
    model = reading(INPUTS[0], replace(INPUTS[0], name="f", expression=parsed("a")))
    rows = [[value] for value in stored.tolist()]
    assert sql_features(database, model, {"a": "real"}, rows)["f"] == as_decimals(stored).tolist()
    assert sql_features(database, model, {"a": "float8"}, rows)["f"] == stored.tolist()


@pytest.mark.parametrize("export", [to_onnx, to_sql])
def test_the_check_finds_an_export_that_forgives_less_than_the_model(export, monkeypatch):
    forms = [
        {"name": "a", "kind": "number"},
        {"name": "c", "kind": "category", "categories": ["x"]},
    ]
    low = rule("low", "good", 90, clause("a", at_most=0.4), clause("c", values=["x"]))
    model = rule_set(forms, low, rule("high", "bad", 80, clause("a", above=0.4)))
    model = replace(model, features=tuple(replace(f, forgiving=True) for f in model.features))
    export(model)
    left_as_it_is = {
        "with_decimals": lambda column, *_: column,
        "add_category": lambda column, text, _, levels: levels.add(column, text, []),
    }
    for onnx_step, sql_step in [
        ("inputs._as_decimals", "with_decimals"),
        ("categories._any_of", "add_category"),
    ]:
        with monkeypatch.context() as patch:
            broken = (lambda _, x, __: x) if "decimals" in onnx_step else (lambda _: "z")
            patch.setattr(f"loe_exporters.onnx.{onnx_step}", broken)
            patch.setattr(f"loe_exporters.sql.features.{sql_step}", left_as_it_is[sql_step])
            with pytest.raises(ExportError, match="differs from the model"):
                export(model)


@pytest.mark.parametrize(
    ("unit", "mark", "texts", "refused"),
    [
        ("%", ".", ["15.75%", " -0.5 % ", "15.75", "1e-2%", "n/a", ""], ["15,75%", "$5", "5%%"]),
        (
            "$",
            ".",
            ["$62,500.00 ", "($1,200.50)", "-$5", "$5-", "$ -", "-", "$1,00,000"],
            ["($5", "$$5", "1$200"],
        ),
        ("Fr.", ".", ["Fr. 1'200.-", "Fr.-5", "-7.--", "(3.\N{EN DASH})"], ["1.-5"]),
        ("€", ",", ["1.234,50 €", "\N{MINUS SIGN}1\u202f234,5\xa0€", "1'000", ",5"], ["5.125"]),
    ],
)
def test_sql_reads_a_number_as_the_file_wrote_it(database, unit, mark, texts, refused):
    model = reading(replace(INPUTS[0], unit=unit, decimal_mark=mark))
    found = sql_features(database, model, {"a": "varchar(20)"}, [[t] for t in (*texts, None)])
    assert found["a"] == [*map(Notation(unit, mark).read, texts), None]
    assert sql_features(database, model, {"a": "float8"}, [[5.125], [None]])["a"] == [5.125, None]
    for text in refused:
        with pytest.raises(Exception, match="not a number such as"):
            sql_features(database, model, {"a": "text"}, [[text]])
