"""Renders a search for alternatives as text and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

from loe_serve.cli.output import console, escaped, table
from loe_serve.evaluation.alternatives.results import Alternative, Alternatives, Standing
from loe_serve.evaluation.estimates import Estimate

_MOST_NAMES = 4


def print_alternatives(found: Alternatives) -> None:
    """Print every model's figures on the reporting rows, and then the choice."""
    source = "the model's hold-out" if found.reports_on_hold_out else "a random quarter"
    headings = ("AUC", "Bad rate", "Impact ratio", "Change in ratio", "At its own cut-off")
    models = table("#", "How it was trained", *headings)
    has = "has" if found.given_saw_reporting_rows else "may have"
    caution = "" if found.reports_on_hold_out else f" ({has} seen these rows)"
    models.add_row("", f"your model{caution}", *_figures(found.given))
    for own in found.alternatives:
        mark = "*" if own.is_on_frontier else ""
        name = _recipe(own, _MOST_NAMES)
        models.add_row(f"{own.number}{mark}", escaped(name), *_figures(own.reporting, own.number))
    screen = console()
    screen.print(
        f"Trained on {found.fitting_rows:,} rows, and chosen on {found.choosing_rows:,} others.\n"
        f"These figures are from a further {found.reporting_rows:,} rows ({source}), with "
        f"{found.approval_rate:.1%} approved. Intervals are 95%.\n",
        models,
        "\n* On the choosing rows, no other has both a higher AUC and a higher ratio.\n",
    )
    for line in _conclusion(found):
        screen.print(escaped(line))


def alternatives_form(found: Alternatives) -> dict[str, Any]:
    """The whole result as JSON data."""
    form = {field.name: getattr(found, field.name) for field in fields(found)}
    alternatives = [_alternative_form(own) for own in found.alternatives]
    return form | {"alternatives": alternatives, "given": _standing_form(found.given)}


def _alternative_form(own: Alternative) -> dict[str, Any]:
    return {
        "number": own.number,
        "digest": own.model.digest,
        "dropped": own.dropped,
        "reweighing": own.reweighing,
        "added": own.added,
        "features": [feature.name for feature in own.model.used],
        "is_on_frontier": own.is_on_frontier,
        "choosing": _standing_form(own.choosing),
        "reporting": _standing_form(own.reporting),
    }


def _standing_form(standing: Standing) -> dict[str, Any]:
    ratios = [asdict(own) | {"ratio": own.ratio} for own in standing.ratios]
    return asdict(standing) | {"ratios": ratios}


def _figures(standing: Standing, number: int | None = None) -> list[str]:
    rate, ratio = standing.own_approval_rate, standing.own_impact_ratio
    return [
        f"{standing.auc:.3f}",
        f"{standing.bad_rate:.1%}",
        _with_interval(standing.impact_ratio, ".3f"),
        "" if number == 0 else _with_interval(standing.ratio_change, "+.3f"),
        "" if rate is None else f"{ratio:.3f} with {rate:.1%} approved",
    ]


def _conclusion(found: Alternatives) -> Iterator[str]:
    baseline, chosen = found.alternatives[0], found.alternatives[found.chosen]
    if not found.chosen:
        yield (
            f"No alternative qualifies. On the choosing rows, none of the "
            f"{len(found.alternatives) - 1} clearly raised the ratio for at most "
            f"{found.max_auc_loss:g} of AUC."
        )
    else:
        yield (
            f"Chosen: {chosen.number}, which had the highest ratio for at most "
            f"{found.max_auc_loss:g} of AUC on the choosing rows."
        )
        yield f"  It was trained {_recipe(chosen)}."
        if chosen.added:
            yield f"  It brings in {_listed(chosen.added)}."
        change = chosen.reporting.auc_change
        beyond = ", which is beyond the limit" if -change.value > found.max_auc_loss else ""
        yield f"  Its AUC on the reporting rows moves {_with_interval(change, '+.4f')}{beyond}."
        confirm = "confirm" if chosen.reporting.is_more_even else "do not confirm"
        yield f"  The reporting rows {confirm} that its ratio is higher."
    for before, after in zip(baseline.reporting.ratios, chosen.reporting.ratios, strict=True):
        line = (
            f"  {before.column}, {before.group} against {before.reference}: "
            f"{before.approval_rate:.1%} and {before.reference_rate:.1%} approved by the baseline"
        )
        now = f", {after.approval_rate:.1%} and {after.reference_rate:.1%} by {chosen.number}"
        yield line + (now if found.chosen else "")


def _recipe(own: Alternative, most_names: int | None = None) -> str:
    steps = [f"without {_listed(own.dropped, most_names)}"] if own.dropped else []
    steps += [f"with reweighing at {own.reweighing:g}"] if own.reweighing else []
    return ", ".join(steps) or "with the same settings (the baseline)"


def _with_interval(estimate: Estimate, spec: str) -> str:
    bounds = "" if estimate.low is None else f" ({estimate.low:{spec}} to {estimate.high:{spec}})"
    return f"{estimate.value:{spec}}{bounds}"


def _listed(names: Sequence[str], most: int | None = None) -> str:
    shown = names[:most]
    more = f" and {len(names) - len(shown)} more" if len(shown) < len(names) else ""
    return ", ".join(shown) + more
