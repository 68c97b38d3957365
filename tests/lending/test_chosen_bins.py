"""Changes that name a bin by its position reach that bin and no other."""

import numpy as np
import pytest

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard.bins import middle_cut, position_of
from loe_serve.lending.review.scorecard.chosen_bins import ChosenCharacteristic
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.features import Feature, Kind
from loe_serve.model.scorecard.cards import Bin, Characteristic
from tests.scorecards import random_scorecard


@pytest.mark.parametrize("seed", range(10))
def test_points_are_set_on_the_bin_at_each_position(seed):
    model = random_scorecard(seed, with_actions=False)
    for own in (own for card in model.scorecard.cards for own in card.characteristics):
        feature = model.by_name[own.feature]
        positions = list(range(len(own.bins)))
        changes = ChosenCharacteristic(1, own, feature).setting(dict.fromkeys(positions, 7))
        assert [position_of(own, feature, change.value) for change in changes] == positions


def test_a_range_is_not_cut_at_a_special_code():
    own = Characteristic("x", (Bin(Clause("x", Range(), codes=(-7.0,)), 0),))
    chosen = ChosenCharacteristic(1, own, Feature("x", Kind.NUMBER, special_values=(-7.0,)))
    with pytest.raises(DataError, match="special code"):
        chosen.cutting(0, -7.0)


@pytest.mark.parametrize(
    ("values", "cut"),
    [([], None), ([3, 3], None), ([1, 9, 9, 9], 1), ([0.26, 0.27], 0.26), (range(1, 204), 100)],
)
def test_the_first_cut_offered_is_round_and_has_values_on_both_sides(values, cut):
    assert middle_cut(np.array(values, dtype=float)) == cut
