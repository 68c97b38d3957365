"""Turns the values of `loe edit`'s flags into typed changes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.lending.policy.config import ReferralConfig
from loe_serve.lending.review.edits import Change
from loe_serve.lending.review.forms import ClauseForm, parse_form
from loe_serve.lending.review.policy_edits import AddReferral
from loe_serve.lending.review.rule_set.changes import (
    AddClause,
    AddRule,
    FixAction,
    PinClause,
    PinRule,
    RemoveClause,
    RemoveRule,
    UnpinRule,
)
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.scorecard.changes import (
    AddCharacteristic,
    MergeBins,
    Recalibrate,
    Refit,
    RemoveCharacteristic,
    SetPoints,
    SplitBin,
)
from loe_serve.lending.review.thresholds import MoveThreshold, RoundThresholds
from loe_serve.lending.review.value_lists import QUOTED, VALUE, VALUES, read_values, unquoted
from loe_serve.model.policy import Action
from loe_serve.operations.edit import read_rules

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_CARD = r"(?:(c[0-9a-f]{9}):)?"
_FEATURE = rf'({QUOTED}|[^:"][^:]*)'


@dataclass(frozen=True, kw_only=True)
class EditFlags:
    """The flags that change a model's rules or cards, as they were typed."""

    rules: Path | None
    remove_rule: list[str]
    add_rule: list[str]
    add_otherwise: bool
    add_clause: list[str]
    remove_clause: list[str]
    pin_clause: list[str]
    unpin_clause: list[str]
    pin: list[str]
    unpin: list[str]
    fix_action: list[str]
    unfix_action: list[str]
    refer_if: list[str]
    threshold: list[str]
    round_to: list[str]
    remove_characteristic: list[str]
    add_characteristic: list[str]
    split_bin: list[str]
    merge_bins: list[str]
    set_points: list[str]
    card: str | None
    refit: bool
    recalibrate: bool

    def changes(self) -> list[Change]:
        """The changes. They apply in this order, whatever order the flags were given in."""
        if self.refit and self.recalibrate:
            raise DataError("give --refit or --recalibrate, not both; a refit also recalibrates")
        on_cards: list[Change] = [*self._characteristics_removed(), *self._thresholds()]
        on_cards += self._bin_changes()
        on_cards += [Refit(self.card)] if self.refit else []
        on_cards += [Recalibrate(self.card)] if self.recalibrate else []
        if self.card is not None and not on_cards:
            raise DataError("--card needs a change to that card, such as --set-points or --refit")
        return [
            *([read_rules(self.rules)] if self.rules else []),
            *map(RemoveRule, self.remove_rule),
            *self._clause_changes(),
            *on_cards,
            *(AddRule(parse_form(RuleForm, text, "--add-rule")) for text in self.add_rule),
            *([AddRule(RuleForm(clauses=[]))] if self.add_otherwise else []),
            *self._pins_and_actions(),
            *(AddReferral(parse_form(ReferralConfig, own, "--refer-if")) for own in self.refer_if),
        ]

    def _clause_changes(self) -> Iterator[Change]:
        def clause(entry: str, flag: str) -> tuple[str, str]:
            rule, feature = _groups(r"(\w+):(.+)", entry, f"{flag} takes ID:FEATURE")
            return rule, unquoted(feature)

        for entry in self.unpin_clause:
            yield PinClause(*clause(entry, "--unpin-clause"), pinned=False)
        for entry in self.remove_clause:
            yield RemoveClause(*clause(entry, "--remove-clause"))
        for entry in self.add_clause:
            rule, text = _groups(r"(?s)(\w+)=(.+)", entry, "--add-clause takes ID=JSON")
            yield AddClause(rule, parse_form(ClauseForm, text, "--add-clause"))
        for entry in self.pin_clause:
            yield PinClause(*clause(entry, "--pin-clause"))

    def _pins_and_actions(self) -> Iterator[Change]:
        yield from map(UnpinRule, self.unpin)
        for entry in self.pin:
            rule, rank = _groups(r"(\w+)(?:=(\d{1,9}))?", entry, "--pin takes ID or ID=RANK")
            yield PinRule(rule, int(rank) if rank else None)
        yield from (FixAction(rule, None) for rule in self.unfix_action)
        for entry in self.fix_action:
            usage = "--fix-action takes ID=approve, ID=refer or ID=decline"
            rule, action = _groups(r"(\w+)=((?ai:approve|refer|decline))", entry, usage)
            yield FixAction(rule, Action(action.upper()))

    def _characteristics_removed(self) -> Iterator[Change]:
        for entry in self.remove_characteristic:
            card, name = _groups(rf"{_CARD}(.+)", entry, "--remove-characteristic takes FEATURE")
            yield RemoveCharacteristic(unquoted(name), card or self.card)

    def _thresholds(self) -> Iterator[Change]:
        for entry in self.threshold:
            pattern = rf"(?:([rc][0-9a-f]{{9}}):)?(.+):({_NUMBER})=({_NUMBER})"
            owner, name, old, new = _groups(pattern, entry, "--threshold takes FEATURE:OLD=NEW")
            yield MoveThreshold(name, float(old), float(new), owner or self.card)
        for entry in self.round_to:
            pattern = rf"{_CARD}(.+)=({_NUMBER})"
            card, name, step = _groups(pattern, entry, "--round-to takes FEATURE=STEP")
            if float(step) <= 0:
                raise DataError(f"--round-to needs a step above 0, not {step}")
            yield RoundThresholds(name, float(step), card or self.card)

    def _bin_changes(self) -> Iterator[Change]:
        for entry in self.add_characteristic:
            pattern = rf"{_CARD}{_FEATURE}(?::({_NUMBER}(?:, *{_NUMBER})*))?"
            usage = "--add-characteristic takes FEATURE or FEATURE:CUT,CUT"
            card, name, cuts = _groups(pattern, entry, usage)
            numbers = tuple(map(float, cuts.split(","))) if cuts else ()
            yield AddCharacteristic(unquoted(name), numbers, card or self.card)
        pattern = rf"{_CARD}{_FEATURE}:({VALUES})"
        for entry in self.split_bin:
            card, name, values = _groups(pattern, entry, "--split-bin takes FEATURE:VALUE")
            yield SplitBin(unquoted(name), read_values(values), card or self.card)
        for entry in self.merge_bins:
            card, name, values = _groups(pattern, entry, "--merge-bins takes FEATURE:VALUE,VALUE")
            yield MergeBins(unquoted(name), read_values(values), card or self.card)
        for entry in self.set_points:
            pattern = rf"{_CARD}{_FEATURE}:({VALUE})=([-+]?\d{{1,9}})"
            usage = "--set-points takes FEATURE:VALUE=POINTS, with whole points"
            card, name, value, points = _groups(pattern, entry, usage)
            yield SetPoints(unquoted(name), read_values(value)[0], int(points), card or self.card)


def _groups(pattern: str, entry: str, usage: str) -> tuple[str, ...]:
    """The pattern's groups in a flag's value, or a DataError that shows the usage."""
    if found := re.fullmatch(pattern, entry):
        return found.groups("")
    raise DataError(f"{usage}, not {entry!r}")
