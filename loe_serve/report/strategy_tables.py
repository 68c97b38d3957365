"""Words and tables for a strategy and a comparison, which the terminal and the page both show."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from loe_serve.evaluation.book import Loans
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.incumbent import IncumbentComparison, RateSource, Side
from loe_serve.evaluation.strategy import StrategyPoint
from loe_serve.evaluation.strategy_study import StrategyStudy
from loe_serve.lending.policy.cut_offs import CutOffs

# A share that differs by more than this from what a reader expects is explained.
_NOTABLE_MISS = 0.005
_RATE_SOURCES = {
    RateSource.GIVEN: "",
    RateSource.INCUMBENT: ", which is the incumbent's own",
    RateSource.MODEL: ", which is the model's own",
    RateSource.DEFAULT: ", because neither has a cut-off",
}


class Cell(NamedTuple):
    """A figure as text, and its interval if it has one."""

    value: str
    interval: str = ""

    @property
    def text(self) -> str:
        return f"{self.value} ({self.interval})" if self.interval else self.value


class Line(NamedTuple):
    """A row of a table. One that is marked stands out."""

    cells: tuple[Cell, ...]
    is_marked: bool = False


@dataclass(frozen=True)
class TextTable:
    """A table whose figures are already written out."""

    name: str
    headers: tuple[str, ...]
    lines: tuple[Line, ...]

    @classmethod
    def of(
        cls, name: str, rows: list[dict[str, Cell]], marked: set[int] | None = None
    ) -> "TextTable":
        """Make a table from one or more rows that have the same keys, which are the headers."""
        lines = (Line(tuple(row.values()), at in (marked or ())) for at, row in enumerate(rows))
        return cls(name, tuple(rows[0]), tuple(lines))


Block: TypeAlias = str | TextTable
"""A paragraph or a table."""


def strategy_sections(study: StrategyStudy | None) -> dict[str, list[Block]]:
    """The sections of the report by their titles, which strategy.html takes as `strategy`."""
    sections = {"Strategy": strategy_blocks(study)} if study else {}
    if study and study.incumbent:
        sections["Against the incumbent"] = incumbent_blocks(study.incumbent)
    return sections


def strategy_blocks(study: StrategyStudy) -> list[Block]:
    """The table of cut-offs, with what a reader must know about it, and the choice."""
    blocks: list[Block] = [
        f"{study.rows:,} applicants. Knock-outs, referrals and fixed actions apply at each cut-off."
    ]
    blocks += _unknown_note(study.unknown_rows, study.is_parcelled)
    if not study.points:
        return [*blocks, "No cut-off changes who is approved."]
    rows = [_point_row(study, point) for point in study.points]
    marked = {at for at, row in enumerate(rows) if row[""].value}
    return [*blocks, TextTable.of("strategy", rows, marked), *_choice_notes(study)]


def incumbent_blocks(comparison: IncumbentComparison) -> list[Block]:
    """The swap sets, the two Ginis, and the bad rates at other approval rates."""
    model, incumbent = comparison.model, comparison.incumbent
    blocks: list[Block] = [
        f"The model against {comparison.name}, on {comparison.rows:,} applicants, at an approval "
        f"rate of {comparison.approval_rate:.1%}{_RATE_SOURCES[comparison.rate_source]}."
    ]
    if comparison.higher:
        source = ", as the outcomes show" if comparison.direction_is_inferred else ""
        blocks.append(f"A higher {comparison.name} is {comparison.higher}{source}.")
    if comparison.unjudged_rows:
        blocks.append(
            f"{comparison.unjudged_rows:,} rows have no {comparison.name} and are left out."
        )
    is_parcelled = comparison.is_parcelled
    blocks += _unknown_note(comparison.unknown_rows, is_parcelled)
    if not comparison.rates_are_equal:
        blocks.append(
            "The rates are not equal: knock-outs, referrals or fixed actions leave the model at "
            f"{model.approved.share:.1%} and the incumbent at {incumbent.approved.share:.1%}."
        )
    sets = {
        "Both": comparison.both_approve,
        "Model only (swap in)": comparison.swap_in,
        "Incumbent only (swap out)": comparison.swap_out,
        "Neither": comparison.neither_approves,
        "Model in all": model.approved,
        "Incumbent in all": incumbent.approved,
    }
    rows = [
        {"Approved by": Cell(name), "Rows": Cell(f"{loans.rows:,.0f}")}
        | {"Share": _percent(loans.share)}
        | _outcome_cells(loans, bool(comparison.unknown_rows), is_parcelled)
        for name, loans in sets.items()
    ]
    blocks.append(TextTable.of("swap-sets", rows, {4, 5}))
    if any(abs(own.rows / comparison.rows - own.share) > _NOTABLE_MISS for own in sets.values()):
        blocks.append("Shares, rates and profits are by weight, and rows are not.")
    blocks += [*_tie_note("model", model), *_tie_note("incumbent", incumbent)]
    blocks += _gini_note(comparison)
    if comparison.curve and comparison.unknown_rows < comparison.rows:
        blocks.append(_curve_table(comparison, is_parcelled))
    return blocks


def _point_row(study: StrategyStudy, point: StrategyPoint) -> dict[str, Cell]:
    named = {"current": study.current, "best profit": study.most_profitable, "chosen": study.chosen}
    approve, decline = _cut_off_texts(point.cut_offs)
    return {
        "Approve": Cell(approve),
        "Decline": Cell(decline),
        "Approved": _percent(point.approval_rate),
        "Referred": _percent(point.referral_rate),
        "Declined": _percent(point.decline_rate),
        **_outcome_cells(point.approved, bool(study.unknown_rows), study.is_parcelled),
        "": Cell(", ".join(name for name, own in named.items() if own == point)),
    }


def _cut_off_texts(cut_offs: CutOffs) -> tuple[str, str]:
    approve, decline = cut_offs.approve_from_score, cut_offs.decline_up_to_score
    return (
        f"PD <= {100 * cut_offs.approve_up_to:.12g}%" if approve is None else f"score >= {approve}",
        f"PD >= {100 * cut_offs.decline_from:.12g}%" if decline is None else f"score <= {decline}",
    )


def _outcome_cells(loans: Loans, has_unknown: bool, is_parcelled: bool) -> dict[str, Cell]:
    cells = {"Bad rate": _rate(loans.bad_rate)}
    if has_unknown:
        cells["Unknown"] = _percent(loans.unknown_share if loans.rows else None)
    if loans.profit is not None:
        cells["Profit"] = _money(loans.profit) if loans.bad_rate else Cell("-")
    if is_parcelled:
        cells["Parcelled bad rate"] = _percent(loans.parcelled_bad_rate)
    if loans.parcelled_profit is not None:
        cells["Parcelled profit"] = _money(loans.parcelled_profit)
    return cells


def _curve_table(comparison: IncumbentComparison, is_parcelled: bool) -> TextTable:
    rows = []
    for point in comparison.curve:
        row = {"Approval rate": Cell(f"{point.approval_rate:.0%}")}
        for side, loans in (("Model", point.model), ("Incumbent", point.incumbent)):
            if is_parcelled:
                row[f"{side}'s parcelled bad rate"] = _percent(loans.parcelled_bad_rate)
                continue
            row[f"{side}'s bad rate"] = _rate(loans.bad_rate)
            if comparison.unknown_rows:
                row[f"{side}'s unknown"] = _percent(loans.unknown_share)
        rows.append(row)
    return TextTable.of("incumbent-curve", rows)


def _unknown_note(rows: int, is_parcelled: bool) -> list[str]:
    if not rows:
        return []
    note = f"{rows:,} have an unknown outcome, and count in no observed bad rate or profit."
    if is_parcelled:
        return [f"{note} The parcelled figures include them, and rest on the assumed multiple."]
    return [f"{note} `loe strategy --parcel` shows what they could cost."]


def _choice_notes(study: StrategyStudy) -> list[str]:
    chosen, goal = study.chosen, study.goal
    if not chosen:
        return []
    approve, decline = _cut_off_texts(chosen.cut_offs)
    notes = [f"For {goal.text}: approve at {approve}, and decline at {decline}."]
    if goal.approval_rate is None:
        if study.is_parcelled:
            notes.append("The choice goes by the parcelled figures.")
        elif unknown := chosen.approved.unknown_share:
            notes.append(f"The choice ignores the {unknown:.1%} of the approved with no outcome.")
    elif abs(chosen.approval_rate - goal.approval_rate) > _NOTABLE_MISS:
        nearest = " or ".join(f"{rate:.1%}" for rate in study.nearest_rates)
        cause = "Applicants with the same PD stay together"
        if max(study.nearest_rates) < goal.approval_rate:
            cause = "The rest of the policy refers or declines the others"
        notes.append(f"{cause}, so the nearest that a cut-off can approve is {nearest}.")
    if goal.referral_rate is not None and chosen.referral_rate > goal.referral_rate + 1e-9:
        notes.append(f"The rest of the policy alone refers {chosen.referral_rate:.1%}.")
    return notes


def _tie_note(name: str, side: Side) -> list[str]:
    if not (tie := side.tie):
        return []
    return [
        f"{tie.rows:,} applicants tie at the {name}'s cut-off, and each counts as "
        f"{tie.share_approved:.0%} approved. A real cut-off would approve "
        f"{tie.rate_without:.1%} or {tie.rate_with:.1%}."
    ]


def _gini_note(comparison: IncumbentComparison) -> list[str]:
    model, incumbent = comparison.model.gini, comparison.incumbent.gini
    if not (model and incumbent and (difference := comparison.gini_difference)):
        return ["Ginis are not compared: that needs scores, and both good and bad outcomes."]
    return [
        f"Gini: model {_estimate(model, '.3f').text}, "
        f"incumbent {_estimate(incumbent, '.3f').text}, "
        f"difference {_estimate(difference, '+.3f').text}."
    ]


def _rate(figure: Estimate | None) -> Cell:
    return _estimate(figure, ".1%") if figure else Cell("-")


def _estimate(figure: Estimate, form: str) -> Cell:
    interval = "" if figure.low is None else f"{figure.low:{form}} to {figure.high:{form}}"
    return Cell(f"{figure.value:{form}}", interval)


def _percent(share: float | None) -> Cell:
    return Cell("-" if share is None else f"{share:.1%}")


def _money(amount: float) -> Cell:
    return Cell(f"{amount:,.0f}" if abs(amount) >= 100 else f"{amount:.2f}")
