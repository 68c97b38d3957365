"""What the fuzzer runs. A target has a strategy for files, and a function that uses such a file."""

import io
import json
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from hypothesis import strategies as st

from benchmarks import fuzz_mutations as mutations
from loe_serve import Model, load
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.cli.modelling.describe import print_model
from loe_serve.errors import LoeError
from loe_serve.lending.policy.config import read_toml
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.checks import check
from loe_serve.model.envelope import seal, unseal
from loe_serve.model.json_form import model_json
from loe_serve.operations.edit import edit_file, read_rules
from loe_serve.operations.score import ScoreSettings, score_file
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.training import read_training_table
from loe_serve.v1 import model_pb2
from tests import scorecards

RELEASED = Path(__file__).parent.parent / "tests" / "released" / "0.1.0"
Cases = st.SearchStrategy[tuple[str, bytes]]
"""A strategy for a file's name and content."""


class Fixtures:
    """Valid models of every kind and a table for them, as files in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        book = synthetic_loan_book(600)
        self.data, self.few_rows = folder / "book.csv", folder / "few.csv"
        book.to_csv(self.data, index=False)
        book.head(12).to_csv(self.few_rows, index=False)
        scorecard = folder / "scorecard.loe"
        scorecards.learned(book, segments=scorecards.SEGMENTS[1:]).save(scorecard)
        self.editable = {"rules": RELEASED / "lending.loe", "cards": scorecard}
        others = ("edited", "regression", "tree-league", "linear-league", "regression-league")
        self.models = [*self.editable.values(), scorecard, *(RELEASED / f"{n}.loe" for n in others)]
        self.rule_set = load(self.editable["rules"])


def score(model: Model, data: Path) -> None:
    settings = ScoreSettings(reasons=model.policy is not None)
    score_file(model, data, ReadOptions(), settings, io.StringIO())


def use_model(fixtures: Fixtures, path: Path) -> None:
    """Do what `loe show`, `loe predict` and `loe check` do, and decide one row."""
    model = load(path)
    json.dumps(model_json(model))
    with redirect_stdout(io.StringIO()):
        print_model(model)
    model.decide({feature.name: None for feature in model.features})
    score(model, fixtures.few_rows)
    check(model)


def model_files(fixtures: Fixtures) -> Cases:
    """A valid envelope around a model with changed fields, and sometimes a changed byte."""
    payloads = (unseal(path.read_bytes())[1] for path in fixtures.models)
    originals = [(m, mutations.field_routes(m)) for m in map(model_pb2.Model.FromString, payloads)]

    @st.composite
    def cases(draw: st.DrawFn) -> tuple[str, bytes]:
        original, routes = originals[draw(st.integers(0, len(originals) - 1))]
        content = bytearray(draw(mutations.mutated_message(original, routes)).SerializeToString())
        if draw(st.integers(0, 7)) == 7:
            content[draw(st.integers(0, len(content) - 1))] = draw(st.integers(0, 255))
        return "case.loe", seal(bytes(content), original.format_version)

    return cases()


@st.composite
def policy_files(draw: st.DrawFn, _: Fixtures) -> tuple[str, bytes]:
    kind = draw(st.sampled_from(["rules", "cards"]))
    referral = {"when": [{"feature": "purpose", "one_of": ["car"]}], "reason": "Car"}
    policy: dict[str, Any] = scorecards.POLICY | {"max_reasons": 3, "referrals": [referral]}
    policy["features"] = policy["features"] | {"housing": {"order": ["own", "rent"]}}
    if kind == "rules":
        del policy["grades"]
    text = mutations.toml_text(draw(mutations.mutated_document(policy)))
    return f"{kind}.toml", draw(mutations.sometimes_spliced(text))


def use_policy(fixtures: Fixtures, path: Path) -> None:
    """Do what `loe edit --config` does, and score with the result."""
    source, policy = fixtures.editable[path.stem], PolicyEdit(read_toml(path))
    edited = edit_file(source, [], fixtures.data, ReadOptions(), policy=policy, author="fuzz").model
    score(Model.from_bytes(edited.to_bytes()), fixtures.few_rows)


# The keys of `loe show --json` that only describe. Changing them would mostly test nothing.
_DESCRIPTIVE = {"counts", "settings", "policy", "text", "origins", "probabilities", "bands"}


def json_files(fixtures: Fixtures) -> Cases:
    """Rules or cards to replace a model's, or written rules that have no model yet."""

    def cases(name: str, model: Path) -> Cases:
        form = json.loads(
            json.dumps(model_json(load(model))),
            object_hook=lambda own: {key: own[key] for key in own if key not in _DESCRIPTIVE},
        )
        documents = mutations.mutated_document(form).map(json.dumps)
        return st.tuples(st.just(f"{name}.json"), documents.flatmap(mutations.sometimes_spliced))

    sources = fixtures.editable | {"written": fixtures.editable["rules"]}
    return st.one_of([cases(name, model) for name, model in sources.items()])


def use_json(fixtures: Fixtures, path: Path) -> None:
    """Do what `loe edit` does with the file, and score with the result."""
    source = fixtures.editable.get(path.stem, path)
    changes = [] if source is path else [read_rules(path)]
    edited = edit_file(source, changes, fixtures.data, ReadOptions(), author="fuzz").model
    score(Model.from_bytes(edited.to_bytes()), fixtures.few_rows)


@st.composite
def table_files(draw: st.DrawFn, fixtures: Fixtures) -> tuple[str, bytes]:
    """A short CSV file in which some cells, or all of one column, are replaced."""
    rows = [line.split(",") for line in fixtures.few_rows.read_text().splitlines()]
    number_like = st.text("0123456789.,-+eE%$€() '\u2212\xa0/:T_", max_size=9)
    cells = number_like | mutations.texts | mutations.floats.map(repr) | mutations.integers.map(str)
    for _ in range(draw(st.integers(1, 3))):
        column, cell = draw(st.integers(0, len(rows[0]) - 1)), draw(cells)
        if draw(st.booleans()):
            cell = '"' + cell.replace('"', '""') + '"'
        for row in rows[1:] if draw(st.integers(0, 3)) == 3 else [draw(st.sampled_from(rows))]:
            row[column] = cell
    delimiter = draw(st.sampled_from(",;\t"))
    return "case.csv", draw(mutations.sometimes_spliced("\n".join(map(delimiter.join, rows))))


def use_table(fixtures: Fixtures, path: Path) -> None:
    """Read the file as training does, and as `loe predict` does, whatever training made of it."""
    with suppress(LoeError):
        read_training_table(path, ReadOptions(), target="outcome")
    score_file(fixtures.rule_set, path, ReadOptions(), ScoreSettings(), io.StringIO())


TARGETS = {
    "model": (model_files, use_model),
    "policy": (policy_files, use_policy),
    "json": (json_files, use_json),
    "table": (table_files, use_table),
}
