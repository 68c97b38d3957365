"""Chooses the fewest and shortest changes that earn enough points.

This is a multiple-choice knapsack problem: each feature offers several steps, of which at most one
may be taken. It is solved exactly, by dynamic programming over the points gained.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from loe_serve.lending.reasons.boxes import StepBudget
from loe_serve.model.values import Value


class Step(NamedTuple):
    """One way to change one feature."""

    gain: int
    """The points that it earns. It is never negative."""
    distance: float
    value: Value


class Plan(NamedTuple):
    """One step for each of some features. Of two plans, the better one sorts first."""

    size: int
    rounded_distance: float
    """Rounded, so that sums that differ only by floating-point error tie, and the names decide."""
    names: tuple[str, ...]
    steps: tuple[int, ...]
    """The position of each feature's step. On a tie this asks for no more than is needed."""
    distance: float


def best_plan(
    steps: Mapping[str, Sequence[Step]], required: Collection[str], needed: int, budget: StepBudget
) -> Plan | None:
    """The best plan that gains `needed` points and changes every `required` feature, or None.

    Each feature in `steps` has at least one step, and they are in order of rising gain.
    """
    names = sorted(steps)
    budget.spend(len(names))
    most_gains = _most_gains(steps, names, required)
    spare = next((count for count, gain in enumerate(most_gains) if gain >= needed), None)
    if spare is None:
        return None
    # The size of the best plan is now known: the required features, and `spare` others.
    size = len(required) + spare
    plans = {0: Plan(0, 0.0, (), (), 0.0)}  # the best plan so far for each gain
    for done, name in enumerate(names, start=1):
        budget.spend(len(plans) * len(steps[name]))
        later = names[done:]
        most_gains = _most_gains(steps, later, required)
        room = size - sum(other in required for other in later)
        # For each size of plan, the gain without which the later features cannot complete it.
        least = [
            needed - most_gains[min(room - own, len(most_gains) - 1)] for own in range(room + 1)
        ]
        kept = {} if name in required else plans
        extended = {
            gain: plan
            for gain, plan in kept.items()
            if plan.size <= room and gain >= least[plan.size]
        }
        for gain, plan in plans.items():
            for position, step in enumerate(steps[name] if plan.size < room else ()):
                if (total := gain + step.gain) >= least[plan.size + 1]:
                    longer = _with_step(plan, name, position, step)
                    extended[total] = min(longer, extended.get(total, longer))
        plans = _undominated(extended)
    return min(plans.values())


def _most_gains(
    steps: Mapping[str, Sequence[Step]], names: Sequence[str], required: Collection[str]
) -> list[int]:
    """The most that the required among these features can gain with 0, 1, 2... of the others."""
    optional = sorted(
        (steps[name][-1].gain for name in names if name not in required), reverse=True
    )
    certain = sum(steps[name][-1].gain for name in names if name in required)
    return list(accumulate(optional, initial=certain))


def _with_step(plan: Plan, name: str, position: int, step: Step) -> Plan:
    distance = plan.distance + step.distance
    names, steps = (*plan.names, name), (*plan.steps, position)
    return Plan(plan.size + 1, round(distance, 9), names, steps, distance)


def _undominated(plans: Mapping[int, Plan]) -> dict[int, Plan]:
    """Drop each plan for which a better one gains more."""
    kept: dict[int, Plan] = {}
    best = None
    for gain in sorted(plans, reverse=True):
        if best is None or plans[gain] < best:
            kept[gain] = best = plans[gain]
    return kept
