"""`loe strategy`, and `loe diff` at an equal approval rate, on files."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from jinja2 import Environment, PackageLoader, StrictUndefined

from loe_serve import load
from loe_serve.operations.applicants import BookSettings
from loe_serve.operations.incumbent_column import IncumbentColumn
from loe_serve.operations.strategy import strategy_file
from loe_serve.report.strategy_tables import strategy_sections
from loe_serve.tables.options import ReadOptions
from tests.commands import loe

POLICY = """bad_label = ["default", "late"]
unresolved = ["current"]
approve_up_to = 0.1
decline_from = 0.3
[derived]
burden = "debt_ratio / credit_score"
[[knock_outs]]
when = [{feature = "debt_ratio", above = 55}]
reason_code = "K1"
reason = "Debt"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, loan_book):
    folder, rng = tmp_path_factory.mktemp("strategy"), np.random.default_rng(0)
    loans = loan_book.copy()
    loans.loc[(loans["outcome"] == "default") & (loans.index % 3 == 0), "outcome"] = "late"
    loans.loc[::25, "outcome"] = "current"
    loans.to_csv(folder / "train.csv", index=False)
    (folder / "policy.toml").write_text(POLICY)
    for kind in ("rules", "scorecard"):
        flags = ("--kind", kind, "--config", folder / "policy.toml", "--hold-out", 0.3)
        out = ("--out", folder / f"{kind}.loe")
        loe("train", folder / "train.csv", "--target", "outcome", *flags, *out)
    loans["old"] = (loans["credit_score"] + rng.normal(0, 60, len(loans))).round()
    loans["<b>was"] = np.where(loans["old"] >= 620, "Approved", "declined")
    loans["flag"] = (loans["old"] >= 620).astype(int)
    loans["w"], loans["size"] = rng.integers(0, 4, len(loans)), rng.integers(1, 9, len(loans))
    loans["gap"] = loans["size"].where(loans.index % 2 == 0)
    loans.to_csv(folder / "loans.csv", index=False)
    return folder


def figures(command, folder, *flags, kind="scorecard"):
    run = loe(command, folder / f"{kind}.loe", folder / "loans.csv", *flags, "--json")
    return json.loads(run.out)


@pytest.mark.parametrize("kind", ["rules", "scorecard"])
@pytest.mark.parametrize("goal", [["--approval-rate", 0.6], ["--bad-rate", 0.1], ["--best-profit"]])
def test_the_written_model_gives_the_figures_shown(folder, tmp_path, kind, goal):
    flags = ("--weight", "w", "--gain", "2*size", "--loss", 40, "--out", tmp_path / "new.loe")
    chosen = figures("strategy", folder, *goal, *flags, kind=kind)["chosen"]
    loans = pd.read_csv(folder / "loans.csv")
    scored = pd.read_csv(
        io.StringIO(loe("predict", tmp_path / "new.loe", folder / "loans.csv").out)
    )
    for action, key in (("APPROVE", "approval_rate"), ("REFER", "referral_rate")):
        share = np.average(scored["action"] == action, weights=loans["w"])
        assert chosen[key] == pytest.approx(share)
    assert (scored["action"][loans["debt_ratio"] > 55] == "DECLINE").all()
    lent = loans[(scored["action"] == "APPROVE") & (loans["outcome"] != "current")]
    is_bad = lent["outcome"] != "repaid"
    assert chosen["bad_rate"]["value"] == pytest.approx(np.average(is_bad, weights=lent["w"]))
    assert chosen["profit"] == pytest.approx(lent["w"] @ np.where(is_bad, -40, 2 * lent["size"]))
    parent, written = load(folder / f"{kind}.loe"), load(tmp_path / "new.loe")
    assert (written.rules, written.scorecard) == (parent.rules, parent.scorecard)
    assert written.edits[-1].parent_digest == parent.digest


def test_training_rows_are_pointed_out_and_can_be_left_out(folder):
    arguments = ("strategy", folder / "scorecard.loe", folder / "loans.csv")
    assert "--held-out leaves them out" in loe(*arguments).err
    assert "trained on" not in loe(*arguments, "--held-out").err
    found = figures("strategy", folder, "--held-out")
    held_out = load(folder / "scorecard.loe").training.hold_out.rows
    assert found["rows"] - found["unknown_rows"] == held_out
    # The unresolved loans keep their share of the book.
    assert found["cut_offs"][-1]["unknown_share"] == pytest.approx(0.04, abs=0.005)


def test_the_declined_are_unknown_whatever_the_file_says(folder):
    found = figures("diff", folder, "--incumbent", "<b>was", "--parcel", 2)
    assert found["approval_rate"] == pytest.approx(pd.read_csv(folder / "loans.csv")["flag"].mean())
    assert found["swap_in"]["rows"] == pytest.approx(found["swap_out"]["rows"])
    assert (found["swap_in"]["bad_rate"], found["swap_in"]["unknown_share"]) == (None, 1)
    assert found["swap_in"]["parcelled_bad_rate"] > 0
    flags = ("--incumbent", "flag", "--incumbent-approves", 1, "--declined-have-outcomes")
    by_flag = figures("diff", folder, *flags)
    by_score = figures("diff", folder, "--incumbent", "old", "--incumbent-cut-off", 620)
    assert by_flag["swap_in"]["bad_rate"]["value"] < by_flag["swap_out"]["bad_rate"]["value"]
    assert by_flag["swap_in"] == by_score["swap_in"]


def test_two_models_are_compared_at_one_rate(folder):
    models = (folder / "rules.loe", folder / "scorecard.loe")
    printed = loe("diff", *models, folder / "loans.csv", "--approval-rate", 0.5).out
    assert printed.count(" 50.0% ") == 2
    assert "tie at the incumbent's cut-off" in printed
    assert "Gini: model" in printed


def test_the_page_keeps_a_columns_name_as_text(folder):
    settings = BookSettings(incumbent=IncumbentColumn("<b>was"))
    with pytest.warns(UserWarning, match="trained on|counts as unknown"):
        found = strategy_file(
            load(folder / "rules.loe"), folder / "loans.csv", ReadOptions(), settings
        )
    loader = PackageLoader("loe_serve.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("strategy.html").render(strategy=strategy_sections(found.study))
    assert "&lt;b&gt;was" in page
    assert 'id="swap-sets"' in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--approval-rate 70", "write 70% as 0.7"),
        ("--bad-rate nan", "must be from 0 to 1"),
        ("--bad-rate 0.1 --best-profit", "only one of"),
        ("--best-profit", "needs --gain and --loss"),
        ("--best-profit --gain 0 --loss 1", "no cut-off makes a profit"),
        ("--out x.loe", "--out needs one of"),
        ("--gain 1", "both --gain and --loss"),
        ("--gain 1 --loss -5", "from 0 up"),
        ("--gain gap --loss 5", "the gain is missing in"),
        ("--gain sise --loss 5", "which --gain names; did you mean 'size'"),
        ("--parcel 0", "must be above 0"),
        ("--weight gap", "in every row"),
        ("--incumbent flag", "--incumbent-approves"),
        ("--incumbent housing", "--incumbent-approves"),
        ("--incumbent flag --incumbent-approves yes", "holds '0', '1'"),
        ("--incumbent <b>was --incumbent-higher safer", "is for a score"),
        ("--incumbent size", "say which with --incumbent-higher"),
        ("--incumbent outcome", "is the outcome"),
    ],
)
def test_a_mistake_gets_one_line(folder, flags, message):
    run = loe("strategy", folder / "rules.loe", folder / "loans.csv", *flags.split(), expect=1)
    assert message in run.err.splitlines()[-1]


def test_a_model_without_a_pd_is_refused(folder, loan_model_path):
    assert "no bad label" in loe("strategy", loan_model_path, folder / "loans.csv", expect=1).err
