"""Faults of a rule set that no data would show for certain, each with an applicant who meets it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, product

from loe_serve.errors import DataError
from loe_serve.lending.reasons.boxes import Axis, Budget, CutShortError, Space, narrowed, without
from loe_serve.lending.reasons.fixes import FixFinder
from loe_serve.model.model import Model
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.values import Row, number_text

_GAP_EXAMPLES = 3


class Fault(StrEnum):
    GAP = "gap"
    UNREACHABLE = "unreachable"
    DIRECTION = "direction"
    WORDING = "wording"
    CUT_SHORT = "cut-short"


@dataclass(frozen=True)
class Finding:
    kind: Fault
    text: str
    examples: tuple[Row, ...] = ()


def check(model: Model) -> list[Finding]:
    """Looks at every applicant whose values are valid and of a kind that training saw."""
    if not model.rules:
        raise DataError("only a rule set can be checked, and this model is a league")
    space, findings = Space(model), []
    usual = space.seen & space.valid
    for name, search in (
        ("gaps", _gaps),
        ("unreachable rules", _unreachable),
        ("breaches of a direction", _breaches),
        ("missing wording", _unworded),
    ):
        try:
            for finding in search(space, usual):
                findings.append(finding)  # one by one, to keep those found before a cut
        except CutShortError:
            findings.append(Finding(Fault.CUT_SHORT, f"the search for {name} reached its bound"))
    if model.policy and not FixFinder(model).is_complete:
        text = "the rules are too intricate for exact reasons; answers will name the fired rule's"
        findings.append(Finding(Fault.CUT_SHORT, text))
    return findings


def _gaps(space: Space, usual: int) -> Iterator[Finding]:
    if not all(usual & axis.bits for axis in space.axes.values()):
        return
    gaps = zip(range(_GAP_EXAMPLES), without(usual, space.rules, Budget()), strict=False)
    if examples := tuple(space.example(box) for _, box in gaps):
        model = space.model
        total = model.target.totals.total_rows
        rows = total - sum(rule.decided.total_rows for rule in model.rules)
        text = f"some applicants match no rule in full, as did {rows:,} of {total:,} training rows"
        yield Finding(Fault.GAP, text, examples)


def _unreachable(space: Space, _: int) -> Iterator[Finding]:
    for rank, rule in enumerate(space.model.rules):
        own = narrowed(space.everything, space.rules[rank])
        if not any(without(own, space.rules[:rank], Budget())):
            example = space.example(own)
            taker = space.model.rules[space.model.decide_row(example).source]
            text = f"rule {rule.id} never fires in full: earlier rules, such as {taker.id}, hide it"
            yield Finding(Fault.UNREACHABLE, text, (example,))


def _breaches(space: Space, usual: int) -> Iterator[Finding]:
    model = space.model
    risks = {
        rank: risk
        for rank, rule in enumerate(model.rules)
        if (risk := _risk(model, rule)) is not None
    }
    for name, axis in space.axes.items():
        direction = axis.feature.direction
        budget = Budget()
        for low, high in product(risks, risks):
            wrong_way = (risks[high] - risks[low]) * direction < 0
            if wrong_way and (pair := _crossing(space, usual, axis, low, high, budget)):
                values = " to ".join(number_text(float(row[name] or 0)) for row in pair)
                yield Finding(
                    Fault.DIRECTION,
                    f"risk should {'rise' if direction > 0 else 'fall'} with {name}, but from "
                    f"{values} it goes from {risks[low]:.3g} (rule {model.rules[low].id}) to "
                    f"{risks[high]:.3g} (rule {model.rules[high].id})",
                    pair,
                )
                break


def _risk(model: Model, rule: Rule) -> float | None:
    return model.target.bad_rate(rule.decided) if model.target.classes else rule.output[0]


def _crossing(
    space: Space, usual: int, axis: Axis, low: int, high: int, budget: Budget
) -> tuple[Row, Row] | None:
    """Two applicants, alike but on the axis, who fire rule `low` below and rule `high` above."""
    elsewhere = [[clause for clause in rule if clause[0] != axis.bits] for rule in space.rules]
    shared = narrowed(narrowed(usual, elsewhere[low]), elsewhere[high])
    if not shared:
        return None
    allowed = [narrowed(space.everything, rule) for rule in space.rules]
    ranges = [cell for cell in axis.cells if cell.is_range and cell.bit & usual]
    for below, above in combinations(ranges, 2):
        if allowed[low] & below.bit and allowed[high] & above.bit:
            ahead = [
                elsewhere[rank]
                for cell, fired in ((below, low), (above, high))
                for rank in range(fired)
                if allowed[rank] & cell.bit
            ]
            if box := next(without(shared, ahead, budget), 0):
                row, name = space.example(box), axis.feature.name
                return row | {name: below.value}, row | {name: above.value}
    return None


def _unworded(space: Space, _: int) -> Iterator[Finding]:
    model = space.model
    for name in model.predictor.resolver.cells if model.policy else ():
        if not model.policy_engine.policy.of(name).reason:
            rank = next(
                r for r, rule in enumerate(space.rules) if space.axes[name].bits in dict(rule)
            )
            example = space.example(narrowed(space.everything, space.rules[rank]))
            yield Finding(Fault.WORDING, f"{name} is used, but has no reason wording", (example,))
