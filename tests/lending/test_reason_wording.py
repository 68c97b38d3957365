"""The wording of reasons that come from special codes and from lists of categories."""

import numpy as np

from loe_serve import Advisor, load
from tests.lending.support import GOOD, lender
from tests.routes import train


def test_special_codes_get_their_own_rules_and_wording(tmp_path):
    (policy := tmp_path / "loe.toml").write_text(
        'bad_label = "bad"\napprove_up_to = 0.1\ndecline_from = 0.5\n[features.months]\n'
        'special_values = { "-7" = "Never late", "-9" = "No bureau record" }'
    )
    months = np.r_[[-7] * 30, [-9] * 30, np.arange(60)]
    y = np.where((months == -7) | (months >= 30), "good", "bad")
    model = load(train(tmp_path, {"months": months, "y": y}, "--config", policy))
    never_late, unknown = (model.decide({"months": code}) for code in (-7, -9))
    assert (never_late.action, unknown.action) == ("APPROVE", "DECLINE")
    assert never_late.rule != unknown.rule
    assert [reason.text for reason in Advisor(model).reasons(unknown).reasons] == [
        "No bureau record"
    ]


def test_three_excluded_purposes_are_one_reason():
    model = lender()
    reasons = Advisor(model).reasons(model.decide(GOOD | {"loan_purpose": "d"})).reasons
    assert [reason.text for reason in reasons] == ["loan purpose"]
