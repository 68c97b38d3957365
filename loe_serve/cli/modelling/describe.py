"""A model as tables that people read."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from rich.table import Table

from loe_serve.cli.output import console, counted, plain, table
from loe_serve.model.clauses import conjunction_text, merge
from loe_serve.model.league.league import Expert, League
from loe_serve.model.model import Model
from loe_serve.model.rule_set.rules import Basis, Rule
from loe_serve.model.target import Tally
from loe_serve.model.values import number_text

_MOST_LISTED_CLASSES = 20


def print_model(model: Model) -> None:
    out = console()
    what = counted(len(model.rules), "rule") if model.rules else "A league"
    target, rows = plain(", ".join(model.target.names)), model.target.totals.total_rows
    out.print(f"{what} for {target}, from {rows:,} rows{_classes(model)}\ndigest {model.digest}\n")
    if model.rules:
        out.print(_rule_table(model))
        out.print("\nThe first rule that holds fires. If none does, the closest one fires.")
    elif model.league:
        for index, expert in enumerate(model.league.experts):
            out.print(f"Expert {index}, nearest to {expert.rows:,} rows")
            out.print(_expert_table(model, model.league, expert), "")
    if any(rule.basis is not Basis.DECIDED for rule in model.rules):
        out.print("* This prediction is not the majority of the rows that the rule decides.")
    if codes := sorted({code for feature in model.required for code in feature.special_values}):
        listing = ", ".join(map(number_text, codes))
        out.print(f"Special codes ({listing}) are in no range: a clause must list them.")
    for line in _policy_lines(model):
        out.print(plain(line))


def print_frontier(points: Sequence[Mapping[str, float]]) -> None:
    result = table(*points[0])
    for point in points:
        result.add_row(*(f"{v}" if isinstance(v, int) else f"{v:.3f}" for v in point.values()))
    console().print("Scores on a held-out quarter of the rows", result, "")


def _classes(model: Model) -> str:
    classes, rows = model.target.classes, model.target.totals.rows
    listing = ", ".join(f"{plain(label)}: {n:,}" for label, n in zip(classes, rows, strict=False))
    return f" ({listing})" if 0 < len(classes) <= _MOST_LISTED_CLASSES else ""


def _rule_table(model: Model) -> Table:
    has_classes = bool(model.target.classes)
    measure = "Precision" if has_classes else "RMS error"
    lending = [] if model.target.bad_class is None else ["Bad rate"]
    result = table("#", "Rule", "If", "Then", measure, "Coverage", "Matched", "Decided", *lending)
    for column in result.columns[4:]:
        column.justify = "right"
    for column in (*result.columns[:2], *result.columns[4:]):
        column.no_wrap = True
    for rank, rule in enumerate(model.rules, start=1):
        lines = [plain(conjunction_text([clause], model.by_name)) for clause in rule.clauses]
        bracketed = [
            f"({line})" if len(lines) > 1 and len(c.parts(model.by_name[c.feature])) > 1 else line
            for line, c in zip(lines, rule.clauses, strict=True)
        ]
        result.add_row(
            str(rank),
            rule.id,
            "\nand ".join(bracketed),
            _outcome(model, rule),
            f"{rule.precision:.1%}" if has_classes else f"{(rule.squared_error or 0) ** 0.5:.4g}",
            f"{rule.coverage:.1%}",
            _rows(rule.matched),
            _rows(rule.decided),
            *(_risk(model, rule) for _ in lending),
        )
    return result


def _risk(model: Model, rule: Rule) -> str:
    rate = model.target.bad_rate(rule.decided)
    text = "none" if rate is None else f"{rate:.1%}"
    return f"{text} {model.policy.action_at(rate):7}" if model.policy else text


def _policy_lines(model: Model) -> Iterator[str]:
    if (bad := model.target.bad_class) is not None:
        yield f"The bad rate is the share of {model.target.classes[bad]!r} in the decided rows."
    if policy := model.policy:
        yield f"Approve up to {policy.approve_up_to}; decline from {policy.decline_from}"
        for rule in policy.knock_outs:
            text = conjunction_text(rule.clauses, model.by_name)
            yield f"Knock-out {rule.reason_code}: decline if {text}"
        if policy.prohibited:
            yield f"Prohibited: {', '.join(policy.prohibited)}"
    for edit in model.edits:
        origin = f"from {edit.parent_digest[:12]}" if edit.parent_digest else "from written rules"
        yield f"Edited {origin} by {edit.author or 'an unnamed author'}: {edit.note or 'no note'}"


def _outcome(model: Model, rule: Rule) -> str:
    mark = "" if rule.basis is Basis.DECIDED else "*"
    return _output_text(model, rule.output) + mark


def _output_text(model: Model, output: tuple[float, ...]) -> str:
    if not model.target.classes:
        return ", ".join(f"{value:.6g}" for value in output)
    return f"{plain(model.target.classes[int(np.argmax(output))])} (p {max(output):.2f})"


def _rows(tally: Tally) -> str:
    weight = sum(tally.weights)
    return f"{tally.total_rows:,}" + (
        "" if weight == tally.total_rows else f"\nweight {weight:,.6g}"
    )


def _expert_table(model: Model, league: League, expert: Expert) -> Table:
    if tree := expert.tree:
        result = table("If", "Then", "Rows")
        for leaf, path in tree.paths(model.by_name):
            node = tree.nodes[leaf]
            text = conjunction_text(merge(path), model.by_name) or "always"
            result.add_row(plain(text), _output_text(model, node.output), f"{node.rows:,}")
        return result
    assert expert.linear
    linear, target = expert.linear, model.target
    names = [target.classes[position] for position in linear.classes] or list(target.names)
    scores = range(1 if len(linear.classes) == 2 else 0, len(names))  # of two, the first is zero
    result = table("Term", "Centre", *(f"Score of {plain(names[score])}" for score in scores))
    result.add_row("(intercept)", "", *(f"{linear.intercepts[score]:+.4g}" for score in scores))
    for term, centre, column in zip(league.terms, linear.centres, linear.matrix.T, strict=True):
        if column.any():
            feature = model.by_name[term.feature]
            text = term.indicator.text(feature) if term.indicator else feature.name
            result.add_row(plain(text), f"{centre:.4g}", *(f"{column[s]:+.4g}" for s in scores))
    return result
