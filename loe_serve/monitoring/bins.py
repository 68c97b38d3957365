"""The bins that live decisions are counted in, each with its rows in training."""

from bisect import bisect_left
from itertools import pairwise

from loe_serve.model.features import Feature, Profile
from loe_serve.model.model import Model
from loe_serve.model.values import Value, number_text
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import MATCH_PARTIAL

_RANGES = 10


class FeatureBins:
    """Missing, then each special code or category, then the ranges or "new category"."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        profile = feature.profile
        self._listed = {value: index for index, value in enumerate(feature.listed, 1)}
        self.names = ["missing"]
        self.training = [profile.missing_rows, *profile.listed_rows]
        cuts = _cuts(profile)
        self._edges = [profile.marks[cut] for cut in cuts]
        if feature.is_number:
            self.names += [f"code {number_text(code)}" for code in feature.special_values]
            self.names += _range_names(self._edges)
            total = profile.rows_at_most[-1] if profile.marks else 0
            running = [0, *(profile.rows_at_most[cut] for cut in cuts), total]
            self.training += [high - low for low, high in pairwise(running)]
        else:
            # Quoted, so that a category called "missing" is not taken for the bin of that name.
            self.names += [*map(repr, feature.categories), "new category"]
            self.training.append(0)

    def index(self, value: Value) -> int:
        if value is None:
            return 0
        if listed := self._listed.get(value):
            return listed
        rest = len(self._listed) + 1
        return rest if isinstance(value, str) else rest + bisect_left(self._edges, value)


class SourceBins:
    """What answered: each rule by a full match and then the fallback, or each expert."""

    def __init__(self, model: Model) -> None:
        self._rules = {rule.id: index for index, rule in enumerate(model.rules)}
        if model.rules:
            decided = [rule.decided.total_rows for rule in model.rules]
            self.names = [*self._rules, "fallback"]
            self.training = [*decided, max(model.target.totals.total_rows - sum(decided), 0)]
        else:
            assert model.league
            self.training = [expert.rows for expert in model.league.experts]
            self.names = [f"expert {index}" for index in range(len(self.training))]

    def index(self, outcome: Outcome) -> int | None:
        """None if the model has no such rule or expert."""
        if not self._rules:
            is_known = outcome.HasField("expert") and outcome.expert < len(self.names)
            return outcome.expert if is_known else None
        if outcome.match == MATCH_PARTIAL:
            return len(self._rules)
        return self._rules.get(outcome.rule_id)


def _cuts(profile: Profile) -> list[int]:
    """The marks nearest to each tenth of the rows, so that a common value is cut on both sides."""
    rows = profile.rows_at_most
    inner = range(len(rows) - 1)  # above the last mark, a bin would hold no training rows
    if not inner:
        return []

    def nearest(share: float) -> int:
        return min(inner, key=lambda mark: abs(rows[mark] - share * rows[-1]))

    return sorted({nearest(step / _RANGES) for step in range(1, _RANGES)})


def _range_names(edges: list[float]) -> list[str]:
    if not edges:
        return ["any number"]
    texts = [number_text(edge) for edge in edges]
    between = [f"({low}, {high}]" for low, high in pairwise(texts)]
    return [f"<= {texts[0]}", *between, f"> {texts[-1]}"]
