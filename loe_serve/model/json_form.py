"""A model as plain data, for `loe show --json`."""

import json
from dataclasses import asdict
from typing import Any, assert_never

from google.protobuf.json_format import MessageToDict

from loe_serve.model.features import Feature
from loe_serve.model.hold_out import HoldOut
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.messages import to_message
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.scorecard.json_form import scorecard_json
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.target import Tally
from loe_serve.v1 import model_pb2


def model_json(model: Model) -> dict[str, Any]:
    """The whole model as plain data. docs/reference/model-format.md describes the keys."""
    target = model.target
    form = {
        "digest": model.digest,
        "format_version": model.format_version,
        "target": list(target.names),
        "classes": list(target.classes),
        "class_weights": list(target.class_weights),
        "training_rows": target.totals.total_rows,
        "data_fingerprint": model.training.data_fingerprint,
        "settings": {setting.name: json.loads(setting.json) for setting in model.training.settings},
        "features": [feature_json(feature) for feature in model.features],
        "required_features": [feature.name for feature in model.required],
        "edits": [asdict(edit) for edit in model.edits],
        "rules": [rule_json(model, rule) for rule in model.rules],
    }
    if target.bad_class is not None:
        form["bad_label"] = target.classes[target.bad_class]
    if target.statuses:
        form["statuses"] = [asdict(status) for status in target.statuses]
    if model.training.hold_out:
        form["hold_out"] = hold_out_json(model.training.hold_out)
    if model.policy:
        policy = to_message(model.policy, model_pb2.Policy())
        form["policy"] = MessageToDict(policy, preserving_proto_field_name=True)
    return form | _kind_json(model) | {"kind": model.kind}


def _kind_json(model: Model) -> dict[str, Any]:
    match model.predictor:
        case RuleSetPredictor():
            form = {}
        case LeaguePredictor(league=league):
            message = to_message(league, model_pb2.League())
            form = {"league": MessageToDict(message, preserving_proto_field_name=True)}
        case ScorecardPredictor() as predictor:
            form = scorecard_json(predictor)
        case _:
            assert_never(model.predictor)
    return form


def hold_out_json(hold_out: HoldOut) -> dict[str, Any]:
    """Which rows were held out, without the hashes that recognise them."""
    by_date = ("date_column", "first_date", "last_date")
    names = (*(by_date if hold_out.date_column else ("share", "seed")), "rows", "training_rows")
    return {name: getattr(hold_out, name) for name in names}


def rule_json(model: Model, rule: Rule) -> dict[str, Any]:
    """One rule as plain data."""
    classes = model.target.classes
    if rule.label is None:
        answer: dict[str, Any] = {"values": list(rule.output), "squared_error": rule.squared_error}
    else:
        answer = {
            "label": classes[rule.label],
            "probabilities": dict(zip(classes, rule.output, strict=True)),
            "precision": rule.precision,
            "correct": rule.matched.rows[rule.label],
        }
    if model.target.bad_class is not None:
        answer["bad_rate"] = model.target.bad_rate(rule.decided)
        answer["pd"] = rule.risk(model.target)
    if model.policy:
        answer["action"] = model.policy.action_at(answer["pd"], rule.action)
    return {
        "id": rule.id,
        "text": model.rule_text(rule),
        "clauses": [clause.to_json() for clause in rule.clauses],
        **answer,
        "coverage": rule.coverage,
        "matched": rule.matched.total_rows,
        "decided": rule.decided.total_rows,
        "counts": {"matched": _tally_json(rule.matched), "decided": _tally_json(rule.decided)},
        "basis": rule.basis,
        "expert": rule.expert,
        "origins": {clause.feature: clause.origin for clause in rule.clauses},
        "pinned": rule.pinned,
        "pinned_clauses": list(rule.pinned_clauses),
        "fixed_action": rule.action,
    }


def feature_json(feature: Feature) -> dict[str, Any]:
    """One feature as plain data, without its training profile."""
    listed = "special_values" if feature.is_number else "categories"
    form = {"name": feature.name, "kind": feature.kind, listed: list(feature.listed)}
    declared: dict[str, object] = {"direction": feature.direction, "order": list(feature.order)}
    declared |= {
        "formula": feature.expression and feature.expression.text,
        "forgiving": feature.forgiving,
        "unit": feature.unit,
        "decimal_mark": feature.decimal_mark,
    }
    return form | {key: value for key, value in declared.items() if value}


def _tally_json(tally: Tally) -> dict[str, Any]:
    return {name: list(values) for name, values in asdict(tally).items() if values}
