import numpy as np
import pytest

from loe_serve import RuleLoEClassifier


def packed(matrix):
    records = np.zeros(len(matrix), dtype=[("flag", "u1"), ("values", "f8", matrix.shape[1])])
    records["values"] = matrix
    return records["values"]


LAYOUTS = {
    "by row": np.ascontiguousarray,
    "backwards": lambda matrix: matrix[::-1].copy(order="C")[::-1],
    "part of a wide table": lambda matrix: np.tile(matrix, 40).copy(order="C")[:, :4],
    "unaligned": packed,
}


@pytest.fixture(scope="module")
def scored():
    matrix = np.asfortranarray(np.random.default_rng(0).normal(size=(40_000, 4)))
    labels = matrix.sum(axis=1) > 0
    model = RuleLoEClassifier(refine=False, random_state=0).fit(matrix[:500], labels[:500])
    return model, matrix, model.predict_proba(matrix)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [1, 2, 4_097, 40_000])
def test_an_array_scores_alike_however_it_lies_in_memory(scored, layout, rows):
    model, matrix, expected = scored
    assert np.array_equal(model.predict_proba(LAYOUTS[layout](matrix[:rows])), expected[:rows])
