"""A model on labelled rows, exactly as it is served. docs/report.md defines every figure."""

import json
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from loe_serve.errors import DataError
from loe_serve.evaluation import measures
from loe_serve.evaluation.baselines import baselines
from loe_serve.evaluation.measures import Figures
from loe_serve.lending.policy.facts import policy_facts
from loe_serve.lending.review.checks import check
from loe_serve.model.clauses import all_hold
from loe_serve.model.columns import Column
from loe_serve.model.league.encoding import encode
from loe_serve.model.league.league import League
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, Policy
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.model.values import Flags

_MOST_GROUPS = 50
_MAPPED_ROWS = 800


class Evaluation:
    def __init__(self, model: Model, sample: Sample) -> None:
        """`sample` holds all of the model's features, under the model's own contract."""
        self._model, self._sample, target = model, sample, model.target
        self._served = model.decide_table(sample.columns)
        self._outputs = self._served.outputs
        self._actions = model.actions(sample.columns) if model.policy else None
        self._bad = target.bad_class
        if self._bad is None and len(target.classes) == 2:
            self._bad = int(np.argmin(target.totals.weights))

    def figures(self, group: tuple[str, Column] | None) -> Figures:
        model, sample = self._model, self._sample
        groups = self._groups(*group) if group else None  # first, as it may be refused
        unseen = sample.columns.count_unseen()
        figures: Figures = {
            "model": self._identity(),
            "performance": measures.performance(sample, self._outputs, self._bad),
            "baselines": baselines(sample, max(len(model.rules) or 12, 2), self._bad),
            "calibration": measures.calibration(sample, self._outputs, self._bad),
            "unseen": {f.name: unseen[f.name] for f in model.required if unseen[f.name]},
        }
        if model.rules:
            figures["rules"] = [self._rule(position) for position in range(len(model.rules))]
            figures["fallback"] = self._segment(self._served.partial)
            figures["cut_offs"] = self._cut_offs()
            figures["findings"] = [asdict(finding) for finding in check(model)]
        if self._actions is not None:
            figures["actions"] = {a.value: self._segment(self._actions == a.value) for a in Action}
        if model.league:
            figures["league"] = self._league(model.league)
        if group:
            figures["groups"] = {"column": group[0], "values": groups}
        return figures

    def _identity(self) -> Figures:
        model, target = self._model, self._model.target
        counted_on = (model.edits[-1] if model.edits else model.training).data_fingerprint
        return {
            "digest": model.digest,
            "target": list(target.names),
            "classes": list(target.classes),
            "bad_label": None if self._bad is None else target.classes[self._bad],
            "bad_label_is_declared": target.bad_class is not None,
            "training_rows": target.totals.total_rows,
            "rows": len(self._sample),
            "training_is_weighted": target.totals.weights != target.totals.rows,
            "is_weighted": bool((self._sample.weights != 1).any()),
            "is_training_data": fingerprint(self._sample) == counted_on,
            "data_fingerprint": model.training.data_fingerprint,
            "settings": {own.name: json.loads(own.json) for own in model.training.settings},
            "policy": policy_facts(model),
            "edits": [asdict(edit) for edit in model.edits],
        }

    def _observed(self, rows: Flags, label: int | None = None) -> Figures | None:
        """The bad rate, or else the share of a label, or a regression's mean."""
        y, weights = self._sample.y[rows], self._sample.weights[rows]
        if not self._model.target.classes:
            return measures.mean(y[:, 0], weights)
        counted = label if self._bad is None else self._bad
        return None if counted is None else measures.rate(y == counted, weights)

    def _segment(self, rows: Flags) -> Figures:
        sample = self._sample
        figures = {
            "rows": int(rows.sum()),
            "share": measures.rate(rows, sample.weights),
            "observed": self._observed(rows),
        }
        if sample.target.classes:
            is_right = self._outputs[rows].argmax(axis=1) == sample.y[rows]
            return figures | {"accuracy": measures.rate(is_right, sample.weights[rows])}
        errors = np.abs(self._outputs[rows] - sample.y[rows]).mean(axis=1)
        return figures | {"mae": measures.mean(errors, sample.weights[rows])}

    def _rule(self, position: int) -> Figures:
        model, sample, rule = self._model, self._sample, self._model.rules[position]
        matched = all_hold(rule.clauses, sample.columns)
        decided = (self._served.source == position) & ~self._served.partial
        counted = (rule.label or 0) if self._bad is None else self._bad
        training: Figures = {
            "matched": rule.matched.total_rows,
            "decided": rule.decided.total_rows,
            "observed": measures.tally_rate(rule.decided, counted),
        }
        data: Figures = {
            "matched": int(matched.sum()),
            "decided": int(decided.sum()),
            "observed": self._observed(decided, rule.label),
        }
        if rule.label is not None:
            training["precision"] = measures.tally_rate(rule.matched, rule.label)
            is_right = sample.y[matched] == rule.label
            data["precision"] = measures.rate(is_right, sample.weights[matched])
        return {
            "id": rule.id,
            "text": model.rule_text(rule),
            "prediction": rule.prediction_text(model.target),
            "action": [
                model.policy_engine.policy.action_at(risk) for risk in model.predictor.risks
            ][position]
            if model.policy
            else None,
            "training": training,
            "data": data,
            "differs": _apart(training["observed"], data["observed"]),
        }

    def _cut_offs(self) -> list[Figures]:
        """Each value of approve_up_to that approves one more rule, under the rest of the policy."""
        if self._bad is None:
            return []
        model, points = self._model, []
        target = replace(model.target, bad_class=self._bad)
        rates = {target.bad_rate(rule.decided) for rule in model.rules}
        for cut_off in sorted(rate for rate in rates if rate is not None):
            policy = replace(
                model.policy or Policy(0, 1), approve_up_to=cut_off, decline_from=np.inf
            )
            gate = replace(model, target=target, policy=policy).policy_engine
            actions = gate.actions(
                self._sample.columns,
                replace(model, target=target).decide_table(self._sample.columns).risks,
                self._served.partial,
            )
            points.append(
                {"approve_up_to": cut_off} | self._segment(actions == Action.APPROVE.value)
            )
        return points

    def _league(self, league: League) -> Figures:
        model, sample = self._model, self._sample
        nearest, outputs = league.evaluate(sample.columns, model.target.width)
        figures: Figures = {
            "performance": measures.performance(sample, outputs, self._bad),
            "importances": dict(zip(model.by_name, league.importances, strict=True)),
            "territories": [self._segment(nearest == own) for own in range(len(league.experts))],
            "map": self._map(league, nearest),
        }
        if model.rules and model.target.classes:
            agrees = outputs.argmax(axis=1) == self._outputs.argmax(axis=1)
            figures["agreement"] = measures.rate(agrees, sample.weights)
        elif model.rules:
            gaps = np.abs(outputs - self._outputs).mean(axis=1)
            figures["mean_difference"] = measures.mean(gaps, sample.weights)
        return figures

    def _map(self, league: League, nearest: Any) -> list[list[float]]:
        """Some rows on the two main axes of the distance's terms, each with its expert."""
        rows = np.random.default_rng(0).permutation(len(nearest))[:_MAPPED_ROWS]
        points = encode(league.terms, self._sample.columns.take(rows)) * league.scales
        if not np.ptp(points, axis=0).any():
            return []
        padded = np.pad(points, ((0, 0), (0, 1)))  # one term alone has no second axis
        places = PCA(2, svd_solver="full").fit_transform(padded).round(2)
        return np.column_stack([places, nearest[rows]]).tolist()  # type: ignore[no-any-return]

    def _groups(self, name: str, values: Column) -> list[Figures]:
        counts = Counter(values.tolist())
        if len(counts) > _MOST_GROUPS:
            raise DataError(
                f"--group {name!r} has {len(counts):,} values; the limit is {_MOST_GROUPS}"
            )
        sample, groups = self._sample, []
        for value in sorted(counts, key=lambda value: (-counts[value], value or "")):
            rows = values == value
            weights, figures = sample.weights[rows], {"value": value} | self._segment(rows)
            if self._actions is not None:
                own = self._actions[rows]
                figures["actions"] = {
                    a.value: measures.rate(own == a.value, weights) for a in Action
                }
            elif self._bad is not None:
                is_bad = self._outputs[rows].argmax(axis=1) == self._bad
                figures["predicted"] = measures.rate(is_bad, weights)
            elif not sample.target.classes:
                figures["predicted"] = measures.mean(self._outputs[rows, 0], weights)
            groups.append(figures)
        return groups


def _apart(first: Figures | None, second: Figures | None) -> bool:
    """Whether two intervals do not meet."""
    if not first or not second or None in (first["low"], second["low"]):
        return False
    return bool(first["high"] < second["low"] or second["high"] < first["low"])
