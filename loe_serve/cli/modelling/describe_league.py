"""Prints a league as one table for each expert."""

from rich.console import Console
from rich.table import Table

from loe_serve.cli.modelling.prediction_text import prediction_text
from loe_serve.cli.output import escaped, table
from loe_serve.model.clauses import conjunction_text, merge
from loe_serve.model.league.league import Expert, League
from loe_serve.model.model import Model


def print_experts(out: Console, model: Model, league: League) -> None:
    """Print each expert: the leaves of a tree, or the coefficients of a linear model."""
    for index, expert in enumerate(league.experts):
        out.print(f"Expert {index}, nearest to {expert.rows:,} rows")
        body = _tree_table(model, expert) if expert.tree else _linear_table(model, league, expert)
        out.print(body, "")


def _tree_table(model: Model, expert: Expert) -> Table:
    """A table with one row for each leaf: the conditions that lead to it, and its prediction."""
    assert expert.tree
    result = table("If", "Then", "Rows")
    for leaf, path in expert.tree.paths(model.by_name):
        node = expert.tree.nodes[leaf]
        text = conjunction_text(merge(path), model.by_name) if path else "always"
        result.add_row(escaped(text), prediction_text(model.target, node.output), f"{node.rows:,}")
    return result


def _linear_table(model: Model, league: League, expert: Expert) -> Table:
    """A table with one row for each term in use, and one column for each class or target."""
    assert expert.linear
    linear, target = expert.linear, model.target
    names = [target.classes[position] for position in linear.classes] or list(target.names)
    # With two classes, the first one's score is always zero, so its column is left out.
    scores = range(1 if len(linear.classes) == 2 else 0, len(names))
    result = table("Term", "Centre", *(f"Score of {escaped(names[score])}" for score in scores))
    result.add_row("(intercept)", "", *(f"{linear.intercepts[score]:+.4g}" for score in scores))
    for term, centre, column in zip(league.terms, linear.centres, linear.matrix.T, strict=True):
        if column.any():
            feature = model.by_name[term.feature]
            text = term.indicator.text(feature) if term.indicator else feature.name
            result.add_row(escaped(text), f"{centre:.4g}", *(f"{column[s]:+.4g}" for s in scores))
    return result
