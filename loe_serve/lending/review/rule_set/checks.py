"""Checks a rule set against every possible applicant, with the boxes of the reasons search."""

from collections.abc import Iterable, Iterator
from itertools import chain, combinations, islice, product
from typing import NamedTuple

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
from loe_serve.lending.review.examples import MAX_TRIES, Examples, values_of
from loe_serve.lending.review.findings import (
    Finding,
    FindingKind,
    MissingWording,
    SearchCutShort,
    UnprovenReach,
)
from loe_serve.lending.review.linked_directions import linked_direction_findings
from loe_serve.lending.review.rule_set.findings import (
    ActionBreach,
    DirectionBreach,
    Gap,
    InexactReasons,
    UnreachableRule,
)
from loe_serve.model.model import Model
from loe_serve.model.policy import ACTION_POSITION
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.values import Row

_GAP_EXAMPLES = 3
_BOXES_PER_CROSSING = 2


class _Crossing(NamedTuple):
    """A rise of one feature that takes an applicant from the rule of rank `low` to `high`."""

    low: int
    high: int
    values: tuple[float, float]
    examples: tuple[Row, ...]
    """The applicant before and after, or nobody if no real inputs were found."""


class RuleSetChecker:
    """Runs every check on one rule set."""

    def __init__(self, model: Model, predictor: RuleSetPredictor) -> None:
        self._model, self._predictor, self._rules = model, predictor, predictor.rules
        self._space = space = ApplicantSpace(model, with_optional=bool(model.inputs.derived))
        self._examples = Examples(model, space)
        self._breached: set[str] = set()
        """The features that go against their direction when they alone change."""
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
        # A proof moves one feature at a time, so it needs a full match at every step.
        doubts = (FindingKind.GAP, FindingKind.CUT_SHORT)
        is_settled = not any(finding.kind in doubts for finding in findings)
        sound = self._space.axes.keys() - self._breached if is_settled else set()
        findings += linked_direction_findings(self._model, self._space, self._examples, sound)
        if self._model.policy and not FixFinder(self._model, self._predictor).is_complete:
            findings.append(InexactReasons())
        return findings

    def _gaps(self) -> Iterator[Finding]:
        """Subtract every rule from the expected applicants. Whatever is left is a gap."""
        space = self._space
        if space.is_empty(self._expected):
            return
        gaps = subtract(self._expected, space.rules, StepBudget())
        if first := next(gaps, 0):
            examples = self._examples.among(chain([first], gaps), _GAP_EXAMPLES)
            total = self._model.target.totals.total_rows
            matched = sum(rule.decided.total_rows for rule in self._rules)
            yield Gap(total - matched, total, examples=examples, confirmed=bool(examples))

    def _unreachable_rules(self) -> Iterator[Finding]:
        """Subtract the earlier rules from each rule. If nothing is left, it is unreachable."""
        space = self._space
        for rank, rule in enumerate(self._rules):
            matching = self._matching[rank]
            firing = subtract(matching, space.rules[:rank], StepBudget())
            if not (first := next(firing, 0)):
                examples = self._examples.within(matching)
                row = examples[0] if examples else space.example(matching)
                fired = self._rules[self._predictor.decide_row(row, []).source]
                yield UnreachableRule(rule.id, fired.id, examples=examples)
            elif not (rule.decided.total_rows or self._examples.among(chain([first], firing))):
                yield UnprovenReach(f"rule {rule.id}")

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
            for low, high, values, pair in self._best_crossing(axis, wrong_way):
                ids = self._rules[low].id, self._rules[high].id
                yield DirectionBreach(
                    name,
                    direction,
                    values,
                    (risks[low], risks[high]),
                    ids,
                    examples=pair,
                    confirmed=bool(pair),
                )

    def _action_breaches(self) -> Iterator[Finding]:
        """Find at most one breach for each direction that only a fixed action goes against."""
        rules, policy, risks = self._rules, self._model.policy, self._risks()
        if policy is None:
            return
        actions = self._predictor.actions(policy)
        strictness = [ACTION_POSITION[action] for action in actions]
        for name, axis in self._space.axes.items():
            direction = axis.feature.direction
            wrong_way = (
                (low, high)
                for low, high in product(range(len(rules)), repeat=2)
                if (rules[low].action or rules[high].action)
                and (strictness[high] - strictness[low]) * direction < 0
                and not (risks.keys() >= {low, high} and (risks[high] - risks[low]) * direction < 0)
            )
            for low, high, values, pair in self._best_crossing(axis, wrong_way):
                ids = rules[low].id, rules[high].id
                yield ActionBreach(
                    name,
                    direction,
                    values,
                    (actions[low], actions[high]),
                    ids,
                    examples=pair,
                    confirmed=bool(pair),
                )

    def _best_crossing(self, axis: Axis, ranks: Iterable[tuple[int, int]]) -> list[_Crossing]:
        """The first crossing that real applicants show, or else the first of all, or none."""
        budget, name, unconfirmed = StepBudget(), axis.feature.name, []
        crossings = (
            (low, high, *found)
            for low, high in ranks
            for found in self._crossings(axis, low, high, budget)
        )
        for low, high, box, values in islice(crossings, MAX_TRIES):
            self._breached.add(name)
            if self._examples.acts_through_formula(name):
                return []  # `linked_direction_findings` reports it
            if pair := self._examples.pair(box, axis, values):
                return [_Crossing(low, high, values_of(pair, name), pair)]
            unconfirmed.append(_Crossing(low, high, values, ()))
        return unconfirmed[:1]

    def _risks(self) -> dict[int, float]:
        """The risk of each rule that has one, by rank. In a regression it is the first output."""
        if not self._model.target.classes:
            return {rank: rule.output[0] for rank, rule in enumerate(self._rules)}
        return {rank: risk for rank, risk in enumerate(self._predictor.risks) if risk is not None}

    def _crossings(
        self, axis: Axis, low: int, high: int, budget: StepBudget
    ) -> Iterator[tuple[Box, tuple[float, float]]]:
        """Yield boxes of the other features, each with two values of one axis, that fire two rules.

        The lower value fires the rule of rank `low`, and the other that of `high`.
        """
        space, matching = self._space, self._matching
        other_clauses = [
            [(cells, holding) for cells, holding in rule if cells != axis.bits]
            for rule in space.rules
        ]
        # The values that the two applicants share must satisfy both rules.
        shared = intersect(intersect(self._expected, other_clauses[low]), other_clauses[high])
        if not shared:
            return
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
                for box in islice(subtract(shared, earlier, budget), _BOXES_PER_CROSSING):
                    yield box, (float(below.value or 0), float(above.value or 0))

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
                yield MissingWording(name, examples=self._examples.within(box))
