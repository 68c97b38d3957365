import os
import shutil
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.commands import loe
from tests.workbench.support import Bench, Files

POLICY = """\
bad_label = "default"
approve_up_to = 0.12
decline_from = 0.25

[features]
credit_score = { min = 300, max = 850, risk = "falls", reason = "Credit score is too low" }
debt_ratio = { min = 0, max = 200, risk = "rises", reason = "Debt is too high", changeable = true }
months_since_delinquency = { special_values = { "-7" = "No delinquency on record" } }
"""
SEGMENT = """
[[segments]]
name = "stretched"
when = [{ feature = "debt_ratio", above = 35 }]
"""
DERIVED = """
[derived]
monthly_debt = "monthly_income * debt_ratio / 100"
"""
HOLD_OUT = ("--hold-out", "0.25")
SCORECARD = ("--kind", "scorecard", "--max-features", "4", "--max-bins", "16")
LEAGUE = ("--kind", "tree-league", "--experts", "2", "--depth", "2")

# For each name: the target, the policy file and the other flags of `loe train`.
MODELS = {
    "rules": ("outcome", POLICY, HOLD_OUT),
    "scorecard": ("outcome", POLICY + SEGMENT, (*SCORECARD, *HOLD_OUT)),
    "league": ("outcome", "", (*LEAGUE, *HOLD_OUT)),
    "plain rules": ("outcome", "", ()),
    "plain scorecard": ("outcome", "", (*SCORECARD, "--experts", "1", "--bad-label", "default")),
    "derived rules": ("outcome", POLICY + DERIVED, ()),
    "multi-class": ("purpose", "", ()),
    "regression": ("credit_score", "", ("--task", "regression")),
}


@pytest.fixture(scope="session")
def trained(loan_book, tmp_path_factory):
    """Gives the `Files` of a model in MODELS. Each is trained once, when it is first asked for."""
    data = tmp_path_factory.mktemp("workbench") / "loans.csv"
    book = loan_book[:1200]
    book.assign(sex=np.random.default_rng(0).choice(["f", "m"], len(book))).to_csv(
        data, index=False, float_format="%g"
    )

    @cache
    def files_of(name):
        target, policy, flags = MODELS[name]
        folder = tmp_path_factory.mktemp("model")
        if policy:
            (folder / "policy.toml").write_text(policy)
            flags = (*flags, "--config", folder / "policy.toml")
        model = folder / "loans.loe"
        loe("train", data, "--target", target, "--ignore", "sex", "--out", model, *flags)
        return Files(model, data)

    return files_of


# Not for the whole session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def new_context():
    """Gives a new browser profile with a laptop's screen. The browser starts on first use."""
    started = []

    def new():
        if not started:
            chromium = os.environ.get("LOE_CHROMIUM") or shutil.which("chromium")
            assert chromium, "Chromium is not installed; name one in LOE_CHROMIUM"
            started.append(sync_playwright().start())
            started.append(started[0].chromium.launch(executable_path=chromium))
        return started[1].new_context(viewport={"width": 1366, "height": 768})

    yield new
    if started:
        started[1].close()
        started[0].stop()


@pytest.fixture
def start(trained, new_context, tmp_path):
    """Starts a `Bench` on a copy of a model in MODELS, or on some `Files`.

    It takes `audit` and the keywords of `ModelDraft.open`. A fault on any page fails the test.
    """
    benches = []

    def start_bench(model="rules", **settings):
        files = model
        if isinstance(model, str):
            (folder := tmp_path / f"bench-{len(benches)}").mkdir()
            files = trained(model).copied_to(folder)
        benches.append(Bench(files, new_context, **settings))
        return benches[-1]

    yield start_bench
    for bench in benches:
        bench.stop()
    assert not [fault for bench in benches for fault in bench.faults]
