import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loe_serve import load
from loe_serve.evaluation.before_after import GroupResult, GroupResults
from loe_serve.evaluation.intervals import Estimate
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.checks import check
from loe_serve.lending.review.rule_set.changes import RemoveRule
from loe_serve.workbench.headline import all_figures, strip_figures
from loe_serve.workbench.sentences import sentence
from tests.workbench.support import FULL_FIGURES


def figures_by_hand(model, rows):
    approved, bad = model.predict_action(rows) == "APPROVE", rows["outcome"] == "default"
    risks = model.decide_table(model.read(rows)).risks
    profit = np.where(bad, -500, 100)[approved].sum()
    return {
        "gini": f"{2 * roc_auc_score(bad, risks) - 1:.3f}",
        "approval-rate": f"{approved.mean():.1%}",
        "bad-rate": f"{bad[approved].mean():.1%}",
        "profit": f"{profit:,}".replace("-", "\N{MINUS SIGN}"),
    }


def cells(page, row):
    return [text.strip() for text in page.locator(f"{row} td").all_inner_texts()]


@pytest.mark.parametrize("model", ["rules", "scorecard"])
def test_the_figures_are_those_of_the_original_and_of_the_saved_file(start, model):
    bench = start(model, **FULL_FIGURES)
    bench.draft.edit(policy=PolicyEdit(approve_up_to=0.35, decline_from=0.5))
    page = bench.goto("/impact")
    original, saved, everyone = load(bench.files.model), bench.save(), bench.frame
    held_out = bench.draft.portfolio.held_out.rows
    for key, text in figures_by_hand(saved, everyone[held_out]).items():
        assert bench.figure(key) == text
    approved = everyone.assign(approved=saved.predict_action(everyone) == "APPROVE")[held_out]
    rates, reference = approved.groupby("sex")["approved"].mean(), everyone["sex"].mode()[0]
    assert bench.figure("impact-ratio") == f"{rates.drop(reference).item() / rates[reference]:.3f}"

    populations = {"Held-out": everyone[held_out], "Other": everyone[~held_out], "All": everyone}
    for title, rows in populations.items():
        page.get_by_role("link", name=f"{title} rows").click()
        bench.settle()
        was, now = figures_by_hand(original, rows), figures_by_hand(saved, rows)
        for key in now:
            assert cells(page, f"#detail-{key}")[:2] == [was[key], now[key]]
        moved = (original.predict_action(rows) != saved.predict_action(rows)).sum()
        counts = page.locator("tr.moves td:nth-child(3)").all_inner_texts()
        assert sum(int(text.replace(",", "")) for text in counts) == moved > 0


@pytest.mark.parametrize(
    ("model", "keys"),
    [("regression", ["mae"]), ("multi-class", ["accuracy"])],
)
def test_a_model_that_approves_nobody_has_its_own_figures(start, model, keys):
    text = start(model).request("GET", "/impact").text
    assert re.findall('id="figure-(.*?)"', text) == ["rows", *keys, "swaps"]


def test_a_change_is_called_better_or_worse_only_where_that_is_beyond_doubt(start):
    unchanged = start(**FULL_FIGURES).draft.figures().main
    assert {figure.verdict for figure in all_figures(unchanged)} == {"same"}
    was = replace(unchanged.original, approval_rate=0.5, bad_rate=Estimate(0.1), profit=10.0)
    now = replace(was, approval_rate=0.625, bad_rate=Estimate(0.12), profit=2010.0, gini=None)
    figures = all_figures(replace(unchanged, original=was, current=now))
    assert {own.key: (own.change, own.verdict) for own in figures if own.verdict != "same"} == {
        "gini": ("", "moved"),
        "approval-rate": ("+12.5 pp", "moved"),
        "bad-rate": ("+2.0 pp", "worse"),
        "profit": ("+2,000", "better"),
    }


def test_the_lowest_impact_ratio_is_set_against_the_originals_lowest(start):
    figures = start(**FULL_FIGURES).draft.figures().main

    def results(**ratios):
        groups = (GroupResult(name, 50, False, 0.5, Estimate(own)) for name, own in ratios.items())
        return replace(figures.current, impacts=(GroupResults("job", tuple(groups)),))

    was, now = results(clerk=0.7, nurse=1.0), results(clerk=0.95, nurse=0.9)
    lowest = strip_figures(replace(figures, original=was, current=now))[-1]
    assert (lowest.was, lowest.change, lowest.note) == ("0.700", "+0.200", "job: nurse")


def test_a_long_name_does_not_push_a_groups_figures_out_of_view(start, tmp_path, trained):
    files = trained("rules").copied_to(tmp_path)
    (data := tmp_path / "long.csv").write_text(
        files.data.read_text().replace(",f\n", f",{'f' * 99}\n")
    )
    page = start(replace(files, data=data), **FULL_FIGURES).goto("/impact")
    box = page.locator(".scroll", has_text="f" * 99)
    assert box.evaluate("box => box.scrollWidth == box.clientWidth")


def test_findings_follow_the_edits_and_their_examples_can_be_tried(start):
    bench = start()
    before = [sentence(own.text, bench.draft.current) for own in check(bench.draft.current)]
    # With a single rule left that has clauses, some applicants match none.
    kept = next(rule for rule in bench.draft.current.rules if rule.clauses)
    bench.draft.edit([RemoveRule(rule.id) for rule in bench.draft.current.rules if rule != kept])
    findings = check(bench.draft.current)
    page = bench.goto("/impact")

    def shown():
        return [text.partition(": ")[2] for text in page.locator(".finding > p").all_inner_texts()]

    assert shown() == [sentence(own.text, bench.draft.current) for own in findings] != before
    assert page.locator("nav .badge").inner_text().startswith(str(len(findings)))
    bench.press("Undo")
    assert shown() == before
    bench.press("Redo")
    gap = page.locator(".finding", has_text="Gap:")
    gap.get_by_text("Example applicant").click()
    example = next(finding for finding in findings if finding.kind == "gap").examples[0]
    assert gap.locator("dl").first.locator("dt").all_inner_texts() == list(example)
    gap.get_by_role("link", name="Try this applicant").first.click()
    page.wait_for_url("**/applicant?*")
    assert page.get_by_role("heading", level=1).is_visible()
    assert bench.refusal() == ""
