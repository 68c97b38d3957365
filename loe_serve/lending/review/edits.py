"""Changes to a rule set by hand. The result is a new model that names its parent."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import ROUND_HALF_UP, Decimal

from loe_serve.errors import DataError
from loe_serve.lending.review.rule_forms import RuleForm
from loe_serve.model.clauses import Clause, Origin, Range, conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.rule_set.rules import Basis, Rule, rule_id
from loe_serve.model.sample import Sample
from loe_serve.model.values import number_text


class Editor:
    """Rules are named by the IDs that they had before the edit."""

    def __init__(self, parent: Model, sample: Sample) -> None:
        self.changes: list[str] = []
        self.sample = sample
        self._drafts = {
            rule.id: RuleDraft(
                rule.clauses,
                rule.label,
                rule.expert,
                rule.output if rule.basis is Basis.EXPERT_LEAF else None,
            )
            for rule in parent.rules
        }
        self._shown = {rule.id: parent.rule_text(rule) for rule in parent.rules}

    def remove(self, identifier: str) -> None:
        self._require(identifier)
        self.changes.append(f"removed {identifier}: {self._text(self._drafts.pop(identifier))}")

    def add(self, form: RuleForm) -> None:
        self._add(self._draft(form))

    def replace_all(self, forms: Iterable[RuleForm]) -> None:
        """A rule that is there already stays as it is, with its provenance."""
        wanted = {self._id(draft): draft for draft in map(self._draft, forms)}
        for identifier in [own for own in self._drafts if own not in wanted]:
            self.remove(identifier)
        for identifier in [own for own in wanted if own not in self._drafts]:
            self._add(wanted[identifier])

    def move_threshold(self, feature: str, old: float, new: float, only: str | None) -> None:
        """In every rule that has it, so that neighbouring ranges still meet, or in `only` one."""
        if only:
            self._require(only)
        if not self._map_thresholds(feature, lambda own: new if own == old else own, only):
            where = f"rule {only} has no" if only else "no rule has the"
            raise DataError(f"{where} threshold {number_text(old)} on {feature!r} to change")

    def round_thresholds(self, feature: str, step: float) -> None:
        if not any(
            c.feature == feature and c.thresholds for d in self._drafts.values() for c in d.clauses
        ):
            raise DataError(f"no rule has a threshold on {feature!r} to round")
        unit = Decimal(repr(step))
        self._map_thresholds(
            feature,
            lambda own: (
                float((Decimal(repr(own)) / unit).to_integral_value(ROUND_HALF_UP) * unit) + 0.0
            ),
            None,
        )

    def counted(self) -> tuple[Rule, ...]:
        """The rules, counted and ranked anew. Two that have become the same are one."""
        if not self._drafts:
            raise DataError("the edit leaves no rule")
        distinct = {self._id(draft): draft for draft in self._drafts.values()}
        return count_rules(list(distinct.values()), self.sample)

    def _add(self, draft: RuleDraft) -> None:
        identifier = self._id(draft)
        if identifier in self._drafts:
            raise DataError(f"the model already has the rule {self._text(draft)}")
        self._drafts[identifier] = draft
        self.changes.append(f"added {identifier}: {self._text(draft)}")

    def _map_thresholds(
        self, feature: str, change: Callable[[float], float], only: str | None
    ) -> bool:
        count = len(self.changes)
        for identifier, draft in self._drafts.items():
            clauses = tuple(
                _moved(clause, change) if clause.feature == feature else clause
                for clause in draft.clauses
            )
            if only in (None, identifier) and clauses != draft.clauses:
                if any(c.range and c.range.low >= c.range.high for c in clauses):
                    raise DataError(
                        f"the edit leaves rule {identifier} an empty range of {feature!r}"
                    )
                self._drafts[identifier] = after = replace(draft, clauses=clauses, leaf=None)
                self.changes.append(
                    f"changed {identifier} to {self._id(after)}: {self._text(after)}"
                )
        return len(self.changes) > count

    def _draft(self, form: RuleForm) -> RuleDraft:
        draft = form.draft(self.sample.columns.features, self.sample.target)
        if form.text and form.text != self._shown.get(self._id(draft), form.text):
            text = f"only clauses are read, so the text {form.text!r} changes nothing"
            warnings.warn(text, stacklevel=2)
        return draft

    def _require(self, identifier: str) -> None:
        if identifier not in self._drafts:
            raise DataError(f"there is no rule {identifier}; `loe show` lists the IDs")

    def _id(self, draft: RuleDraft) -> str:
        return rule_id(draft.clauses, draft.label, self.sample.target)

    def _text(self, draft: RuleDraft) -> str:
        text = conjunction_text(draft.clauses, self.sample.columns.features)
        return (
            text if draft.label is None else f"{text} -> {self.sample.target.classes[draft.label]}"
        )


def _moved(clause: Clause, change: Callable[[float], float]) -> Clause:
    if clause.range is None:
        return clause
    bounds = (clause.range.above, clause.range.at_most)
    span = Range(*(None if bound is None else change(bound) for bound in bounds))
    return clause if span == clause.range else replace(clause, range=span, origin=Origin.EDITED)
