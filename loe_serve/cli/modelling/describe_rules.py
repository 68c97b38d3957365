"""Prints a rule set as a table."""

from rich.console import Console
from rich.table import Table

from loe_serve.cli.modelling.prediction_text import prediction_text
from loe_serve.cli.output import escaped, table
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.rule_set.rules import Basis, Rule
from loe_serve.model.target import Tally


def print_rules(out: Console, model: Model) -> None:
    """Print the rules in firing order, with the notes that explain the table."""
    out.print(_rule_table(model))
    out.print("\nThe first rule that holds fires. If none does, the closest one fires.")
    if any(rule.basis is not Basis.DECIDED for rule in model.rules):
        out.print("* This prediction is not the majority of the rows that the rule decides.")


def _rule_table(model: Model) -> Table:
    """A table with one row for each rule. It shows bad rates if the model has a bad class."""
    has_classes, has_bad_class = bool(model.target.classes), model.target.bad_class is not None
    measure = "Precision" if has_classes else "RMS error"
    result = table("#", "Rule", "If", "Then", measure, "Coverage", "Matched", "Decided")
    if has_bad_class:
        result.add_column("Bad rate", overflow="fold")
    for column in result.columns[4:]:
        column.justify = "right"
    for column in (*result.columns[:2], *result.columns[4:]):
        column.no_wrap = True
    for rank, rule in enumerate(model.rules, start=1):
        footnote = "" if rule.basis is Basis.DECIDED else "*"
        cells = [
            str(rank),
            rule.id,
            _conditions_text(model, rule),
            prediction_text(model.target, rule.output) + footnote,
            f"{rule.precision:.1%}" if has_classes else f"{(rule.squared_error or 0) ** 0.5:.4g}",
            f"{rule.coverage:.1%}",
            _rows_text(rule.matched),
            _rows_text(rule.decided),
        ]
        if has_bad_class:
            cells.append(_bad_rate_text(model, rule))
        result.add_row(*cells)
    return result


def _conditions_text(model: Model, rule: Rule) -> str:
    """One clause on each line. Among several, a clause that holds an "or" is put in brackets."""
    lines = []
    for clause in rule.clauses:
        line = escaped(conjunction_text([clause], model.by_name))
        has_alternatives = len(clause.parts(model.by_name[clause.feature])) > 1
        lines.append(f"({line})" if has_alternatives and len(rule.clauses) > 1 else line)
    return "\nand ".join(lines)


def _bad_rate_text(model: Model, rule: Rule) -> str:
    """The bad rate of the rows that the rule decides, and the policy's action at that rate."""
    rate = model.target.bad_rate(rule.decided)
    text = "none" if rate is None else f"{rate:.1%}"
    return f"{text} {model.policy.action_at(rate):7}" if model.policy else text


def _rows_text(tally: Tally) -> str:
    """The number of rows, with their total weight below it if the two differ."""
    rows, weight = tally.total_rows, sum(tally.weights)
    return f"{rows:,}" if weight == rows else f"{rows:,}\nweight {weight:,.6g}"
