"""Prints a rule set as a table."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table

from loe_serve.cli.modelling.prediction_text import prediction_text
from loe_serve.cli.output import escaped, table
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.rule_set.rules import Basis, Rule
from loe_serve.model.target import Tally, Target

_TEXT_COLUMNS = ("#", "Rule", "If", "Then", "Action")
_WRAPPING_COLUMNS = ("If", "Then", "Precision")


def print_rules(out: Console, model: Model) -> None:
    """Print the rules in firing order, with the notes that explain the table."""
    out.print(_rule_table(model), "")
    outcome_notes = _risk_notes(model) if model.gives_pd else _prediction_notes(model)
    for note in (*_order_notes(model), *outcome_notes):
        out.print(escaped(note))


def _rule_table(model: Model) -> Table:
    """A table with one row for each rule."""
    rows = [_cells(model, rule, rank) for rank, rule in enumerate(model.rules, start=1)]
    result = table(*rows[0].keys())
    for column in result.columns:
        column.justify = "left" if column.header in _TEXT_COLUMNS else "right"
        column.no_wrap = column.header not in _WRAPPING_COLUMNS
    for row in rows:
        result.add_row(*row.values())
    return result


def _cells(model: Model, rule: Rule, rank: int) -> dict[str, str]:
    """The text of each of a rule's cells, by its column's heading."""
    return {
        "#": str(rank),
        "Rule": rule.id + ("\npinned" if rule.pinned else ""),
        "If": _conditions_text(model, rule),
        **(_risk_cells(model, rule) if model.gives_pd else _prediction_cells(model.target, rule)),
        "Coverage": f"{rule.coverage:.1%}",
        "Matched": _rows_text(rule.matched),
        "Decided": _rows_text(rule.decided),
    }


def _risk_cells(model: Model, rule: Rule) -> dict[str, str]:
    """The action and the PD, and then the training figures.

    The label only says what the precision counts. Where bad outcomes are rare, even a rule that
    declines has the good label.
    """
    target, risk, cells = model.target, rule.risk(model.target), {}
    if model.policy:
        action = model.policy.action_at(risk, rule.action)
        cells["Action"] = f"{action}\nfixed" if rule.action else str(action)
    return cells | {
        "PD": _rate_text(risk),
        "Bad rate": _rate_text(target.bad_rate(rule.decided)),
        "Precision": f"{rule.precision:.1%}\n{escaped(rule.prediction_text(target))}",
    }


def _prediction_cells(target: Target, rule: Rule) -> dict[str, str]:
    """The label or the values, and how well they fit the matched rows."""
    then = prediction_text(target, rule.output) + ("*" if _needs_footnote(target, rule) else "")
    if target.classes:
        return {"Then": then, "Precision": f"{rule.precision:.1%}"}
    return {"Then": then, "RMS error": f"{(rule.squared_error or 0) ** 0.5:.4g}"}


def _needs_footnote(target: Target, rule: Rule) -> bool:
    """Whether the prediction is not that of the rows which the rule decides."""
    if rule.basis is not Basis.ESTIMATE:
        return rule.basis is not Basis.DECIDED
    weights = target.learning_weights(rule.decided)
    return bool(weights[rule.label] < weights.max())


def _order_notes(model: Model) -> Iterator[str]:
    """How the rule that fires is found, and what people have fixed."""
    if model.rules[-1].is_otherwise:
        yield (
            'The first rule that holds fires. "otherwise" takes the rest, unless a value is one '
            "that training never saw: then the closest of the other rules fires."
        )
    else:
        yield "The first rule that holds fires. If none does, the closest one fires."
    if any(rule.pinned for rule in model.rules):
        yield "A pinned rule keeps the place that a person gave it, whatever its precision."
    if any(rule.pinned_clauses for rule in model.rules):
        yield "An edit leaves a pinned clause as it is."
    if any(rule.action for rule in model.rules):
        yield "A fixed action was set by a person, and the cut-offs do not change it."


def _risk_notes(model: Model) -> Iterator[str]:
    """What the PD, the bad rate and the precision measure."""
    assert model.target.bad_class is not None
    bad = model.target.classes[model.target.bad_class]
    if any(rule.pd is not None for rule in model.rules):
        yield f"The PD is the estimated probability of {bad!r} for a new applicant."
    else:
        yield "These rules have no estimate for new applicants, so the PD is the bad rate."
    yield f"The bad rate is the share of {bad!r} in the decided rows."
    yield "Precision is the share of the matched rows that had the outcome named below it."


def _prediction_notes(model: Model) -> Iterator[str]:
    if any(rule.basis is Basis.ESTIMATE for rule in model.rules):
        yield "p is the estimated probability for a new row. The other figures are from training."
    if any(_needs_footnote(model.target, rule) for rule in model.rules):
        yield "* This prediction is not the majority of the rows that the rule decides."


def _rate_text(rate: float | None) -> str:
    return "none" if rate is None else f"{rate:.1%}"


def _conditions_text(model: Model, rule: Rule) -> str:
    """One clause on each line. Among several, a clause that holds an "or" is put in brackets."""
    lines = []
    for clause in rule.clauses:
        line = escaped(conjunction_text([clause], model.by_name))
        has_alternatives = len(clause.parts(model.by_name[clause.feature])) > 1
        line = f"({line})" if has_alternatives and len(rule.clauses) > 1 else line
        lines.append(f"{line} (pinned)" if clause.feature in rule.pinned_clauses else line)
    return "\nand ".join(lines) or model.rule_text(rule)


def _rows_text(tally: Tally) -> str:
    """The number of rows, with their total weight below it if the two differ."""
    rows, weight = tally.total_rows, sum(tally.weights)
    return f"{rows:,}" if weight == rows else f"{rows:,}\nweight {weight:,.6g}"
