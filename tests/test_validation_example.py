"""Follows docs/validate/validation.md from the raw file to the pack, and checks its claims."""

import json
import re
import sys

from loe_serve import load
from tests.test_docs import blocks, run, shell


def test_the_worked_example_ends_in_a_pack_that_bears_out_the_page(tmp_path):
    run([sys.executable, "-c", blocks("validate/validation.md", "python")], tmp_path)
    printed = shell(blocks("validate/validation.md", "sh"), tmp_path)
    shown = blocks("validate/validation.md", "text")
    assert set(shown.splitlines()) <= {line.rstrip() for line in printed.splitlines()}

    pack = tmp_path / "pack"
    first, final = load(tmp_path / "first.loe"), load(pack / "final.loe")
    assert final.training.hold_out == first.training.hold_out
    assert {feature.name for feature in first.used} - {f.name for f in final.used} == {"hours"}

    report = json.loads((pack / "report.json").read_text())
    assert report["model"]["digest"] == final.digest == (pack / "digest.txt").read_text().split()[1]
    ratios = [group["impact_ratio"] for column in report["fairness"] for group in column["groups"]]
    assert len(ratios) == 5
    assert min(ratios) > 0.95
    assert "at the same predicted risk" in json.dumps(report["attention"])

    swaps = (pack / "incumbent.txt").read_text()
    swapped_in, swapped_out = map(float, re.findall(r"\(swap .*?([\d.]+)% \(", swaps))
    assert 0.4 < swapped_in / swapped_out < 0.65
