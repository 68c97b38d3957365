"""Checks a rule set against every possible applicant, with the boxes of the reasons search."""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice, product

from loe_serve.lending.reasons.boxes import (
    ApplicantSpace,
    Axis,
    Box,
    CutShortError,
    StepBudget,
    intersect,
    subtract,
)
from loe_serve.lending.reasons.rule_set.fixes import FixFinder
from loe_serve.lending.review.findings import Finding, FindingKind, MissingWording, SearchCutShort
from loe_serve.lending.review.rule_set.findings import (
    ActionBreach,
    DirectionBreach,
    Gap,
    InexactReasons,
    UnreachableRule,
)
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.values import Row

_GAP_EXAMPLES = 3


class RuleSetChecker:
    """Runs every check on one rule set."""

    def __init__(self, model: Model, predictor: RuleSetPredictor) -> None:
        self._model, self._predictor, self._rules = model, predictor, predictor.rules
        self._space = space = ApplicantSpace(model)
        self._expected: Box = space.seen & space.valid
        """The applicants whose values are valid, and of a kind that training saw."""
        self._matching: list[Box] = [intersect(space.everything, rule) for rule in space.rules]
        """For each rule, the applicants for whom it holds, whether or not it fires."""

    def findings(self) -> list[Finding]:
        """Run the checks. One that reaches its limit keeps what it has found, and says so."""
        findings: list[Finding] = []
        for kind, search in (
            (FindingKind.GAP, self._gaps()),
            (FindingKind.UNREACHABLE, self._unreachable_rules()),
            (FindingKind.DIRECTION, self._direction_breaches()),
            (FindingKind.DIRECTION, self._action_breaches()),
            (FindingKind.WORDING, self._missing_wording()),
        ):
            try:
                for finding in search:
                    findings.append(finding)
            except CutShortError:
                if SearchCutShort(kind) not in findings:
                    findings.append(SearchCutShort(kind))
        if self._model.policy and not FixFinder(self._model, self._predictor).is_complete:
            findings.append(InexactReasons())
        return findings

    def _gaps(self) -> Iterator[Finding]:
        """Subtract every rule from the expected applicants. Whatever is left is a gap."""
        space = self._space
        if space.is_empty(self._expected):
            return
        gaps = islice(subtract(self._expected, space.rules, StepBudget()), _GAP_EXAMPLES)
        if examples := tuple(map(space.example, gaps)):
            total = self._model.target.totals.total_rows
            matched = sum(rule.decided.total_rows for rule in self._rules)
            yield Gap(total - matched, total, examples=examples)

    def _unreachable_rules(self) -> Iterator[Finding]:
        """Subtract the earlier rules from each rule. If nothing is left, it is unreachable."""
        space = self._space
        for rank, rule in enumerate(self._rules):
            if not any(subtract(self._matching[rank], space.rules[:rank], StepBudget())):
                example = space.example(self._matching[rank])
                fired = self._rules[self._model.decide_row(example).source]
                yield UnreachableRule(rule.id, fired.id, examples=(example,))

    def _direction_breaches(self) -> Iterator[Finding]:
        """Find at most one breach for each feature that has a declared direction.

        For each pair of rules whose risks are the wrong way round, look for an applicant who goes
        from the first rule to the second when only that feature rises.
        """
        risks = self._risks()
        for name, axis in self._space.axes.items():
            direction = axis.feature.direction
            wrong_way = (
                (low, high)
                for low, high in product(risks, risks)
                if (risks[high] - risks[low]) * direction < 0
            )
            for low, high, pair in islice(self._crossings(axis, wrong_way), 1):
                ids = self._rules[low].id, self._rules[high].id
                values = _values(pair, name)
                yield DirectionBreach(
                    name, direction, values, (risks[low], risks[high]), ids, examples=pair
                )

    def _action_breaches(self) -> Iterator[Finding]:
        """Find at most one breach for each direction that only a fixed action goes against."""
        rules, policy, risks = self._rules, self._model.policy, self._risks()
        if policy is None:
            return
        actions = self._predictor.actions(policy)
        strictness = [[*Action].index(action) for action in actions]
        for name, axis in self._space.axes.items():
            direction = axis.feature.direction
            wrong_way = (
                (low, high)
                for low, high in product(range(len(rules)), repeat=2)
                if (rules[low].action or rules[high].action)
                and (strictness[high] - strictness[low]) * direction < 0
                and not (risks.keys() >= {low, high} and (risks[high] - risks[low]) * direction < 0)
            )
            for low, high, pair in islice(self._crossings(axis, wrong_way), 1):
                ids = rules[low].id, rules[high].id
                values = _values(pair, name)
                yield ActionBreach(
                    name, direction, values, (actions[low], actions[high]), ids, examples=pair
                )

    def _crossings(
        self, axis: Axis, ranks: Iterable[tuple[int, int]]
    ) -> Iterator[tuple[int, int, tuple[Row, Row]]]:
        """Yield those pairs of ranks that have a crossing, each with its two applicants."""
        budget = StepBudget()
        for low, high in ranks:
            if pair := self._crossing(axis, low, high, budget):
                yield low, high, pair

    def _risks(self) -> dict[int, float]:
        """The risk of each rule that has one, by rank. In a regression it is the first output."""
        if not self._model.target.classes:
            return {rank: rule.output[0] for rank, rule in enumerate(self._rules)}
        return {rank: risk for rank, risk in enumerate(self._predictor.risks) if risk is not None}

    def _crossing(
        self, axis: Axis, low: int, high: int, budget: StepBudget
    ) -> tuple[Row, Row] | None:
        """Find two applicants who differ only on one axis, and who fire two given rules.

        The one with the lower value fires the rule of rank `low`, and the other that of `high`.
        """
        space, matching = self._space, self._matching
        other_clauses = [
            [(cells, holding) for cells, holding in rule if cells != axis.bits]
            for rule in space.rules
        ]
        # The values that the two applicants share must satisfy both rules.
        shared = intersect(intersect(self._expected, other_clauses[low]), other_clauses[high])
        if not shared:
            return None
        ranges = [cell for cell in axis.cells if cell.is_range and cell.bit & self._expected]
        for below, above in combinations(ranges, 2):
            if matching[low] & below.bit and matching[high] & above.bit:
                # They must also fail each earlier rule that could take either applicant.
                earlier = [
                    other_clauses[rank]
                    for cell, fired in ((below, low), (above, high))
                    for rank in range(fired)
                    if matching[rank] & cell.bit
                ]
                if box := next(subtract(shared, earlier, budget), 0):
                    row, name = space.example(box), axis.feature.name
                    return row | {name: below.value}, row | {name: above.value}
        return None

    def _missing_wording(self) -> Iterator[Finding]:
        """Find used features with no wording. Each example matches a rule that uses it."""
        policy = self._model.policy
        for name in self._space.axes:
            if policy and name in self._predictor.used_features and not policy.of(name).reason:
                box = next(
                    box
                    for rule, box in zip(self._rules, self._matching, strict=True)
                    if any(clause.feature == name for clause in rule.clauses)
                )
                yield MissingWording(name, examples=(self._space.example(box),))


def _values(pair: tuple[Row, Row], name: str) -> tuple[float, float]:
    """Two applicants' values of one number."""
    low, high = (float(row[name] or 0) for row in pair)
    return low, high
