"""Arranges the comparisons of groups for fairness.html."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.fairness.concerns import Concern, concerns, is_strong_proxy
from loe_serve.evaluation.fairness.results import Fairness, GroupFairness
from loe_serve.evaluation.fairness.splitting import group_name

_GROUPS_IN_A_TABLE = 4
_MOST_FEATURES = 12


@dataclass(frozen=True)
class FeatureCell:
    """One feature's part of one group's gap, and its strength as a proxy for that group."""

    gap: float
    auc: Estimate | None
    is_strong: bool


@dataclass(frozen=True)
class FeatureTable:
    """The features against a few groups. The last line is for all features together."""

    names: tuple[str, ...]
    lines: tuple[tuple[str, tuple[FeatureCell, ...]], ...]


@dataclass(frozen=True)
class FairnessSection:
    """What the page shows of one group column."""

    result: Fairness
    concerns: tuple[Concern, ...]
    min_ratio: float | None
    tables: tuple[FeatureTable, ...]

    def name(self, group: GroupFairness) -> str:
        """The group's name for people to read."""
        return group_name(group.value)

    def has(self, group: GroupFairness, *kinds: str) -> bool:
        """Whether there is a concern of one of these kinds about the group."""
        return any(each.group is group and each.kind in kinds for each in self.concerns)


def fairness_sections(
    results: Sequence[Fairness], min_ratio: float | None = None
) -> list[FairnessSection]:
    """The value of the variable `fairness`, which fairness.html reads."""
    return [
        FairnessSection(result, concerns(result, min_ratio), min_ratio, _tables(result))
        for result in results
    ]


def _tables(result: Fairness) -> tuple[FeatureTable, ...]:
    groups = [group for group in result.groups if group.drivers or group.proxies]
    starts = range(0, len(groups), _GROUPS_IN_A_TABLE)
    return tuple(_table(groups[start : start + _GROUPS_IN_A_TABLE]) for start in starts)


def _table(groups: Sequence[GroupFairness]) -> FeatureTable:
    """List the features with the largest parts of the gaps, and every strong proxy."""
    gaps = [{each.feature: each.gap for each in group.drivers} for group in groups]
    aucs = [{p.feature: p.auc for p in g.proxies.features} if g.proxies else {} for g in groups]
    names = list(dict.fromkeys([*chain(*gaps), *chain(*aucs)]))
    names.sort(key=lambda name: -sum(abs(own.get(name, 0.0)) for own in gaps))
    strong = {name for own in aucs for name, auc in own.items() if is_strong_proxy(auc)}
    shown = [name for at, name in enumerate(names) if at < _MOST_FEATURES or name in strong]
    lines = [
        (name, tuple(_cell(g.get(name, 0.0), a.get(name)) for g, a in zip(gaps, aucs, strict=True)))
        for name in shown
    ]
    if others := [name for name in names if name not in shown]:
        rest = (_cell(sum(own.get(name, 0.0) for name in others), None) for own in gaps)
        lines.append((f"{len(others)} more", tuple(rest)))
    totals = (
        _cell(sum(own.values()), group.proxies.together if group.proxies else None)
        for own, group in zip(gaps, groups, strict=True)
    )
    lines.append(("All together", tuple(totals)))
    return FeatureTable(tuple(group_name(group.value) for group in groups), tuple(lines))


def _cell(gap: float, auc: Estimate | None) -> FeatureCell:
    return FeatureCell(gap, auc, auc is not None and is_strong_proxy(auc))
