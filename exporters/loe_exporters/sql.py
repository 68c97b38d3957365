"""A rule set as one SELECT. Names and values enter only as SQLGlot's identifiers and literals."""

import math
import re
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from loe_serve.errors import ExportError
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.model import Model

DIALECTS = ("duckdb", "postgres", "spark")


def select(model: Model, dialect: str, table: str, carry: Sequence[str]) -> str:
    """`table` may be qualified with dots. `carry` are its columns to pass through."""
    return _Query(model, dialect).build(table, carry)


class _Query:
    """Three levels: the inputs made uniform, the rule that fires, and what it says."""

    def __init__(self, model: Model, dialect: str) -> None:
        self._model, self._dialect = model, dialect
        self._aliases = {feature.name: f"x{n}" for n, feature in enumerate(model.required, start=1)}

    def build(self, table: str, carry: Sequence[str]) -> str:
        model, results = self._model, self._results()
        self._check_names([*self._aliases], "features")
        self._check_names([*carry, *results], "carried columns and results")
        self._check_names([table], "tables")
        kept = {name: f"carried{number}" for number, name in enumerate(carry, start=1)}
        parts = table.split(".")
        if not all(parts) or len(parts) > 3:
            raise ExportError(f"a table is named [CATALOG.][SCHEMA.]TABLE, not {table!r}")
        source = exp.table_(*parts[::-1], quoted=True)  # type: ignore[arg-type, misc]
        inputs = exp.select(
            *(exp.column(name, quoted=True).as_(alias) for name, alias in kept.items()),
            *(
                self._uniform(feature).as_(self._aliases[feature.name])
                for feature in model.required
            ),
        ).from_(source)
        resolved = exp.select(exp.Star(), self._fired().as_("fired")).from_(
            inputs.subquery("inputs")
        )
        query = exp.select(
            *(exp.column(alias).as_(name, quoted=True) for name, alias in kept.items()),
            *(value.as_(name, quoted=True) for name, value in results.items()),
        ).from_(resolved.subquery("resolved"))
        # Not pretty=True: it would lay out line breaks inside names and values too.
        return f"-- loe-serve model {model.digest}\n{query.sql(self._dialect)}\n"

    def _uniform(self, feature: Feature) -> Any:
        """NULL for every form of missing. These engines take NaN as the largest number."""
        column = exp.column(feature.name, quoted=True)
        if feature.is_number:
            return exp.Nullif(this=exp.cast(column, "double"), expression=_double(math.nan))
        return exp.Nullif(this=exp.cast(column, "text"), expression=exp.Literal.string(""))

    def _fired(self) -> Any:
        """The rule's position; for a partial match, that plus the number of rules."""
        rules = self._model.rules
        count, parts = len(rules), math.lcm(*(len(rule.clauses) for rule in rules))
        fired = exp.case()
        for position, rule in enumerate(rules):
            fired = fired.when(self._all_hold(rule.clauses), exp.convert(position))
        # Whole numbers order the rules by share of true clauses, and their remainders by rank.
        keys = []
        for position, rule in enumerate(rules):
            key: Any = exp.cast(exp.convert(count - 1 - position), "bigint")
            worth = count * parts // len(rule.clauses)
            for clause in rule.clauses:
                part = (
                    exp.case().when(self._holds(clause), exp.convert(worth)).else_(exp.convert(0))
                )
                key = exp.Add(this=key, expression=part)
            keys.append(key)
        best = exp.Anonymous(this="GREATEST", expressions=[*keys, exp.convert(0)])
        return fired.else_(exp.convert(2 * count - 1) - best % count)

    def _results(self) -> dict[str, Any]:
        model, count = self._model, len(self._model.rules)
        rules, target = model.rules, model.target
        partial = exp.column("fired") >= count

        def by_rule(values: Sequence[Any]) -> Any:
            case = exp.case(exp.column("fired") % count)
            for position, value in enumerate(values):
                case = case.when(exp.convert(position), value)
            return case

        if target.classes:
            results = {
                "prediction": by_rule([self._text(r.prediction_text(target)) for r in rules])
            }
        else:
            results = {
                name: by_rule([_double(rule.output[output]) for rule in rules])
                for output, name in enumerate(target.prediction_names)
            }
        results["rule_id"] = by_rule([self._text(rule.id) for rule in rules])
        results["match"] = exp.case().when(partial, self._text("partial")).else_(self._text("full"))
        if model.policy:
            action = by_rule(
                [
                    self._text(action.value)
                    for action in [
                        model.policy_engine.policy.action_at(risk) for risk in model.predictor.risks
                    ]
                ]
            )
            for override, clauses, when in model.policy_engine.overrides:
                test = partial if clauses is None else self._all_hold(clauses)
                branches = (self._text(override.value), action)[:: 1 if when else -1]
                action = exp.case().when(test, branches[0]).else_(branches[1])
            results["action"] = action
        if target.classes:
            results["probability"] = by_rule([_double(max(rule.output)) for rule in rules])
        return results

    def _all_hold(self, clauses: Sequence[Clause]) -> Any:
        return exp.and_(*map(self._holds, clauses))

    def _holds(self, clause: Clause) -> Any:
        """True or else false or NULL, which CASE treats alike. So it is never negated."""
        column = exp.column(self._aliases[clause.feature])
        alternatives: list[Any] = []
        if span := clause.range:
            tests: list[Any] = [column > _double(span.above)] if span.above is not None else []
            tests += [column <= _double(span.at_most)] if span.at_most is not None else []
            codes = self._model.by_name[clause.feature].special_values
            tests += [column.neq(_double(code)) for code in codes if span.low < code <= span.high]
            alternatives.append(exp.and_(*tests) if tests else column.is_(exp.null()).not_())
        if clause.values:
            listed = [*map(_double, clause.codes), *map(self._text, clause.categories)]
            alternatives.append(column.isin(*listed))
        if clause.missing:
            alternatives.append(column.is_(exp.null()))
        return exp.or_(*alternatives)

    def _text(self, text: str) -> Any:
        if "\0" in text:
            raise ExportError(f"SQL cannot hold the NUL character in {text!r}")
        # Spark replaces ${name} anywhere in a query's text, before it parses it.
        pieces = re.split(r"(?<=\$)(?=\{)", text) if self._dialect == "spark" else [text]
        literals = [exp.Literal.string(piece) for piece in pieces]
        return (
            exp.Anonymous(this="CONCAT", expressions=literals) if len(pieces) > 1 else literals[0]
        )

    def _check_names(self, names: Sequence[str], what: str) -> None:
        for name in names:
            if "\0" in name or (self._dialect == "spark" and "${" in name):
                raise ExportError(f"{self._dialect} cannot keep the name {name!r} as it is")
        # PostgreSQL cuts names at 63 bytes, and the others ignore case.
        keys = [
            name.encode()[:63] if self._dialect == "postgres" else name.lower() for name in names
        ]
        if alike := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
            raise ExportError(f"{self._dialect} cannot tell the {what} {alike[:2]} apart")


def _double(value: float) -> Any:
    """From text, because a bare 0.1 is a decimal, whose conversion may round another way."""
    return exp.cast(exp.Literal.string("NaN" if math.isnan(value) else repr(value)), "double")
