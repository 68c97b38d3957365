"""Training on unusual targets, and where nothing can be written."""

import warnings

import numba
import numpy as np
import pytest

from loe_serve import LoERegressor, RuleLoEClassifier, RuleLoERegressor
from loe_serve.errors import DataError
from loe_serve.train.compiling import cached_njit

X = np.random.default_rng(0).normal(size=(2000, 2))
RANKS = X[:, 0].argsort().argsort()


def test_code_compiles_where_no_cache_can_be_written(tmp_path, monkeypatch):
    # A file stands where each folder would be, which stops even root.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (source := tmp_path / "module.py").write_text("def double(x):\n    return 2 * x\n")
    names = {}
    exec(compile(source.read_text(), source, "exec"), names)
    with pytest.warns(UserWarning, match="set NUMBA_CACHE_DIR"):
        double = cached_njit()(names["double"])
    assert double(21) == 42
    assert double.signatures


def test_many_classes_give_no_library_warning():
    with warnings.catch_warnings(action="error"):
        model = RuleLoEClassifier(refine=False, random_state=0).fit(X[:200], RANKS[:200] // 20)
    assert model.rules_


def test_too_many_classes_for_the_search_give_unrefined_rules():
    with pytest.warns(UserWarning, match="1,000 classes.* the rules are not refined"):
        assert RuleLoEClassifier(random_state=0).fit(X, RANKS // 2).rules_


@pytest.mark.parametrize("unit", [1e-9, 1e-99])
def test_a_tiny_target_is_learned_as_well_as_a_usual_one(unit):
    y = (X[:300, 0] > 0.5) + X[:300, 1] / 100
    league = LoERegressor(n_rounds=2, random_state=0).fit(X[:300], y * unit)
    assert np.std(league.predict(X[:300]) / unit - y) < 0.02


def test_a_target_too_small_to_square_is_refused():
    with pytest.raises(DataError, match="differ by less than 1e-100; use a smaller unit"):
        RuleLoERegressor().fit(X, X[:, 0] * 1e-200)
