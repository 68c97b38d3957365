"""A league of experts as a predictor."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from loe_serve.model.clauses import Clause, merge
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.league.validation import check_league
from loe_serve.model.predictor import Predictor, Segment
from loe_serve.model.target import Target
from loe_serve.model.values import Row


class LeaguePredictor(Predictor):
    """Answers by the expert whose anchor is nearest. It gives no risk, so it takes no policy."""

    def __init__(self, features: Mapping[str, Feature], target: Target, league: League) -> None:
        super().__init__(features, target)
        self.league = league

    @property
    def format_version(self) -> int:
        return 1

    @property
    def used_features(self) -> frozenset[str]:
        return self.league.used_features

    @property
    def conditions(self) -> Sequence[Sequence[Clause]]:
        """The path to each leaf of each tree expert."""
        trees = [expert.tree for expert in self.league.experts if expert.tree]
        return [merge(path) for tree in trees for _, path in tree.paths(self.features)]

    @cached_property
    def segments(self) -> Sequence[Segment]:
        """Each expert's territory. A league stores the number of its rows, but no outcomes."""
        experts = self.league.experts
        return [Segment(f"expert {index}", expert.rows) for index, expert in enumerate(experts)]

    def row_columns(self, row: Row) -> Columns:
        """One row as a table of the features that the league uses."""
        return Columns.from_row([self.features[name] for name in self.used_features], row)

    def decide_row(self, row: Row, unseen: list[str]) -> Decision:
        nearest, outputs = self.league.evaluate(self.row_columns(row), self.target.width)
        return Decision(self.target, row, tuple(outputs[0].tolist()), int(nearest[0]), unseen)

    def decide_table(self, columns: Columns) -> Decisions:
        nearest, outputs = self.league.evaluate(columns, self.target.width)
        rows = len(columns)
        return Decisions(
            nearest, np.zeros(rows, bool), np.arange(rows), outputs, np.full(rows, np.nan), nearest
        )

    def validate(self) -> None:
        check_league(self.league, self.features, self.target)
