import json
import os
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from loe_serve import RuleLoEClassifier
from loe_serve.cli.demo.loan_book import NO_DELINQUENCY, synthetic_loan_book
from tests import scorecards
from tests.postgres import running_postgres

# Shrinking a failure can take minutes, so the failing example is reported as it was found.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


def pytest_terminal_summary(terminalreporter):
    if os.environ.get("LOE_FORBID_SKIPS") and terminalreporter.stats.get("skipped"):
        terminalreporter.write_line("LOE_FORBID_SKIPS is set, so a skipped test is an error")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("LOE_FORBID_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data_folder():
    folder = ROOT / os.environ.get("LOE_DATA", "../shared/data")
    if not folder.is_dir():
        pytest.skip("the public data sets are not here; name their folder in LOE_DATA")
    return folder


@pytest.fixture(scope="session")
def resolution_cases(data_folder):
    return json.loads((data_folder.parent / "cases" / "resolution.json").read_text())


@pytest.fixture(scope="session")
def loan_book():
    return synthetic_loan_book(3000)


@pytest.fixture(scope="session")
def loan_model(loan_book):
    estimator = RuleLoEClassifier(
        special_values={"months_since_delinquency": [NO_DELINQUENCY]}, random_state=0
    )
    return estimator.fit(loan_book.drop(columns="outcome"), loan_book["outcome"]).model_


@pytest.fixture(scope="session")
def loan_model_path(loan_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "loans.loe"
    loan_model.save(path)
    return path


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def scorecard_model(loan_book):
    """One card, with a policy that has grades, a knock-out and a valid range."""
    return scorecards.learned(loan_book, max_experts=1)


@pytest.fixture(scope="session")
def routed_scorecard_model(loan_book):
    """Three cards, with the same policy."""
    return scorecards.learned(loan_book, segments=scorecards.SEGMENTS)
