"""Renders an evaluation as the report's JSON.

Users' programs read these keys. They are written out here, and not taken from the fields of the
results, so that renaming a field cannot change them.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from loe_serve.evaluation.cards import CardEvaluation, CharacteristicEvaluation, PartCounts
from loe_serve.evaluation.cut_offs import CutOff
from loe_serve.evaluation.evaluation import Evaluation
from loe_serve.evaluation.groups import Group
from loe_serve.evaluation.league import LeagueEvaluation
from loe_serve.evaluation.rule_set import RuleCounts, RuleSetEvaluation
from loe_serve.evaluation.scorecard import ScorecardEvaluation, ScoreGroup
from loe_serve.evaluation.scored import SegmentSummary
from loe_serve.lending.policy.facts import policy_facts
from loe_serve.lending.review.findings import Finding
from loe_serve.model.json_form import hold_out_json
from loe_serve.model.model import Model
from loe_serve.report.fairness_json import fairness_json
from loe_serve.report.figures_json import estimate_json, performance_json
from loe_serve.report.sections import kind_sections
from loe_serve.report.strategy_json import strategy_form
from loe_serve.report.validation_json import validation_json

_Json = dict[str, Any]


def render_json(evaluation: Evaluation) -> str:
    """The text of the JSON file. docs/validate/report.md lists its keys."""
    model, sections = evaluation.model, kind_sections(evaluation)
    form: _Json = {
        "model": _model(evaluation),
        "performance": performance_json(evaluation.performance),
        "baselines": {
            each.name: performance_json(each.performance) for each in evaluation.baselines
        },
        "calibration": [
            {
                "rows": each.rows,
                "predicted": each.predicted,
                "observed": estimate_json(each.observed),
            }
            for each in evaluation.calibration
        ],
        "unseen": dict(evaluation.data.unseen),
    }
    if sections.rule_set:
        form |= _rule_set(model, sections.rule_set)
    if sections.scorecard:
        form |= _scorecard(model, sections.scorecard)
    if actions := evaluation.actions:
        form["actions"] = {action.value: _segment(model, actions[action]) for action in actions}
    if sections.league:
        form["league"] = _league(model, sections.league)
    for grouping in evaluation.groupings[:1]:
        groups = [_group(model, group) for group in grouping.groups]
        form["groups"] = {"column": grouping.column, "values": groups}
    if ranking := evaluation.ranking:
        form["ranking"] = {"combined": ranking.ranking, "lists": ranking.lists}
    form |= validation_json(evaluation)
    if evaluation.fairness:
        form["fairness"] = fairness_json(evaluation.fairness, evaluation.min_impact_ratio)
    if evaluation.strategy:
        form["strategy"] = strategy_form(evaluation.strategy)
    return json.dumps(form, indent=1, ensure_ascii=False, allow_nan=False)


def training_settings(model: Model) -> dict[str, object]:
    """The estimator's parameters by name, decoded from the JSON in which the model stores them."""
    return {setting.name: json.loads(setting.json) for setting in model.training.settings}


def _model(evaluation: Evaluation) -> _Json:
    model, target, data = evaluation.model, evaluation.model.target, evaluation.data
    return {
        "digest": model.digest,
        "target": target.names,
        "classes": target.classes,
        "bad_label": evaluation.bad_label,
        "bad_label_is_declared": target.bad_class is not None,
        "training_rows": target.totals.total_rows,
        "rows": data.rows,
        "training_is_weighted": evaluation.training_is_weighted,
        "is_weighted": data.is_weighted,
        "is_training_data": data.is_training_data,
        "data_fingerprint": model.training.data_fingerprint,
        "settings": training_settings(model),
        "policy": policy_facts(model),
        "edits": [asdict(edit) for edit in model.edits],
        "unresolved_rows": data.unresolved_rows,
        "hold_out": model.training.hold_out and hold_out_json(model.training.hold_out),
        "rows_seen_in_training": data.training_rows,
        "rows_held_out": data.held_out_rows,
        "training_rows_set_aside": data.training_rows_set_aside,
        "split_is_exact": data.is_split_exact,
    }


def _segment(model: Model, summary: SegmentSummary) -> _Json:
    form = {
        "rows": summary.rows,
        "share": estimate_json(summary.share),
        "observed": estimate_json(summary.observed),
    }
    if model.target.classes:
        return form | {"accuracy": estimate_json(summary.accuracy)}
    return form | {"mae": estimate_json(summary.mae)}


def _group(model: Model, group: Group) -> _Json:
    form: _Json = {"value": group.value, **_segment(model, group.summary)}
    if rates := group.action_rates:
        form["actions"] = {action.value: estimate_json(rates[action]) for action in rates}
    if group.predicted:
        form["predicted"] = estimate_json(group.predicted)
    return form


def _rule_set(model: Model, rule_set: RuleSetEvaluation) -> _Json:
    return {
        "rules": [
            {
                "id": each.rule.id,
                "text": model.rule_text(each.rule),
                "prediction": each.rule.prediction_text(model.target),
                "action": each.action,
                "training": _rule_counts(model, each.training),
                "data": _rule_counts(model, each.data),
                "differs": each.differs,
                "pd": each.pd,
                "pd_differs": each.is_miscalibrated,
                "otherwise": each.rule.is_otherwise,
                "pinned": each.rule.pinned,
                "fixed_action": each.rule.action,
            }
            for each in rule_set.rules
        ],
        "fallback": _segment(model, rule_set.fallback),
        "cut_offs": [_cut_off(model, cut_off) for cut_off in rule_set.cut_offs],
        "findings": _findings(rule_set.findings),
    }


def _cut_off(model: Model, cut_off: CutOff) -> _Json:
    return {"approve_up_to": cut_off.approve_up_to, **_segment(model, cut_off.approved)}


def _findings(findings: Iterable[Finding]) -> list[_Json]:
    return [finding.to_json() for finding in findings]


def _rule_counts(model: Model, counts: RuleCounts) -> _Json:
    form = {
        "matched": counts.matched,
        "decided": counts.decided,
        "observed": estimate_json(counts.observed),
    }
    if model.target.classes:
        form["precision"] = estimate_json(counts.precision)
    return form


def _scorecard(model: Model, scorecard: ScorecardEvaluation) -> _Json:
    scale = scorecard.scale
    form: _Json = {
        "scale": {"pdo": scale.pdo, "base_score": scale.base_score, "base_odds": scale.base_odds},
        "cards": [_card(card) for card in scorecard.cards],
        "scores": {
            "approve_from_score": scorecard.approve_from_score,
            "decline_up_to_score": scorecard.decline_up_to_score,
            "psi": scorecard.psi,
            "distribution": [
                {
                    "from_score": each.from_score,
                    "to_score": each.to_score,
                    "rows": each.rows,
                    "share_of_goods": each.share_of_goods,
                    "share_of_bads": each.share_of_bads,
                }
                for each in scorecard.distribution
            ],
        },
        "bands": [
            _score_group(model, band.data)
            | {
                "training": {
                    "rows": band.training_rows,
                    "observed": estimate_json(band.training_observed),
                }
            }
            for band in scorecard.bands
        ],
        "cut_offs": [
            {"approve_from_score": score, **_cut_off(model, cut_off)}
            for score, cut_off in scorecard.cut_offs.items()
        ],
        "findings": _findings(scorecard.findings),
    }
    if scorecard.grades:
        form["grades"] = [_score_group(model, grade) for grade in scorecard.grades]
    return form


def _score_group(model: Model, group: ScoreGroup) -> _Json:
    calibration = {"mean_pd": group.mean_pd, "differs": group.is_miscalibrated}
    return {"name": group.name, **_segment(model, group.summary), **calibration}


def _card(result: CardEvaluation) -> _Json:
    return {
        "id": result.card.id,
        "name": result.card.name,
        "text": result.route,
        "base_points": result.card.base_points,
        "training": _part(result.training),
        "data": _part(result.data),
        "mean_pd": result.mean_pd,
        "performance": performance_json(result.performance) if result.performance else None,
        "characteristics": [_characteristic(each) for each in result.characteristics],
    }


def _characteristic(result: CharacteristicEvaluation) -> _Json:
    return {
        "feature": result.feature,
        "information_value": {
            "training": result.training_information_value,
            "data": result.data_information_value,
        },
        "psi": result.psi,
        "bins": [
            {
                "text": each.text,
                "points": each.points,
                "training": _part(each.training),
                "data": _part(each.data),
                "differs": each.differs,
            }
            for each in result.bins
        ],
    }


def _part(counts: PartCounts) -> _Json:
    observed = estimate_json(counts.observed)
    return {"rows": counts.rows, "share": counts.share, "observed": observed, "woe": counts.woe}


def _league(model: Model, league: LeagueEvaluation) -> _Json:
    form: _Json = {
        "performance": performance_json(league.performance),
        "importances": dict(league.importances),
        "territories": [_segment(model, territory) for territory in league.territories],
        "map": [[point.x, point.y, float(point.expert)] for point in league.map],
    }
    if league.agreement:
        form["agreement"] = estimate_json(league.agreement)
    if league.mean_difference:
        form["mean_difference"] = estimate_json(league.mean_difference)
    return form
