"""A rule set of three written rules, so that tests know its content, and a way to edit its file."""

import json

import numpy as np
import pandas as pd

from loe_serve import load
from tests.commands import loe

CUTS = ["--bad-label", "bad", "--approve-up-to", "0.15", "--decline-from", "0.5"]
DEBT, POOR, RICH = "debt >= 80", "income < 20", "income > 70"


def book(debt=0.95, poor=0.7, rich=0.02):
    """Loans with these bad rates in the three rules, and 25% elsewhere."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(100, size=(1500, 2)), columns=["debt", "income"])
    rows["grade"] = rng.choice(list("ABC"), len(rows))
    groups = [rows.debt >= 80, rows.income < 20, rows.income > 70]
    risks = np.select(groups, [debt, poor, rich], 0.25)
    return rows.assign(outcome=np.where(rng.random(len(rows)) < risks, "bad", "good"))


class Desk:
    """Holds a model file, which each edit replaces. It starts as three written rules."""

    def __init__(self, folder):
        self.folder, self.path, self.data = folder, folder / "rules.json", folder / "loans.csv"
        rules = [
            {"when": [{"feature": "debt", "at_least": 80}], "label": "bad"},
            {"when": [{"feature": "income", "below": 20}], "label": "bad"},
            {"clauses": [{"feature": "income", "range": {"above": 70}}], "label": "good"},
        ]
        features = [{"name": name, "kind": "number"} for name in ("debt", "income")]
        features.append({"name": "grade", "kind": "category"})
        self.path.write_text(json.dumps({"features": features, "rules": rules}))
        self.edit("--target", "outcome", "--add-otherwise", *CUTS)

    def edit(self, *flags, rows=None, expect=0):
        (book() if rows is None else rows).to_csv(self.data, index=False)
        out = self.folder / f"{len(list(self.folder.iterdir()))}.loe"
        said = loe("edit", self.path, self.data, "--out", out, *flags, expect=expect)
        if not expect:
            self.path, self.model = out, load(out)
            self.rules = {self.model.rule_text(rule): rule for rule in self.model.rules}
        return said
