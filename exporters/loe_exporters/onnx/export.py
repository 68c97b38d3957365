"""The public functions that export to ONNX."""

from dataclasses import replace
from typing import Any, assert_never

import onnx

from loe_exporters.onnx.assembly import assemble
from loe_exporters.onnx.check import check_card_graphs, check_graph
from loe_exporters.onnx.kinds import predictor_graph
from loe_exporters.onnx.league import SingleExpertGraph, has_foreign_expert
from loe_exporters.onnx.manifest import league_manifest, scorecard_manifest
from loe_exporters.onnx.scorecard import ScorecardGraph
from loe_exporters.source import model_of
from loe_serve.errors import ExportError
from loe_serve.model.league.league import League
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor


def to_onnx(source: object) -> onnx.ModelProto:
    """Export a model as one ONNX graph: a rule set or scorecard with its policy, or a league.

    The graph is run on boundary rows, and is returned only if it answers as the model does.

    Parameters
    ----------
    source : Model or fitted estimator
        The model to export.

    Returns
    -------
    onnx.ModelProto
        A graph with an input of shape [N, 1] for each required feature. A number is a double, with
        NaN for missing. A category is a string, with empty text for missing. After these come
        any features that are read only to check their valid range. Give NaN if one is not known.

        The outputs are ``label`` and ``probabilities`` for a classifier, or ``value`` for a
        regression. A rule set adds ``rule_id`` and ``partial``, a policy adds ``action``, and a
        league adds ``expert``. A rule set with a bad label ends with ``pd``, which is NaN for a
        rule that has none. A scorecard gives its card's ID in ``rule_id``, and ends with
        ``score``, ``pd`` and, if the policy names grades, ``grade``.

    Raises
    ------
    ExportError
        If `source` is neither a model nor a fitted estimator, if skl2onnx cannot convert one of
        its experts, or if the graph and the model answer differently.

    See Also
    --------
    league_to_onnx : Export the league that a rule set was learned from.
    """
    model = model_of(source)
    return _checked_graph(model, "loe_serve", _digest(model))


def league_to_onnx(source: object) -> onnx.ModelProto:
    """Export a model's league of experts as one ONNX graph.

    For a rule set, this is the league that the rules were learned from, without the rules or the
    policy. The graph is run on boundary rows, and is returned only if it agrees with the league.

    Parameters
    ----------
    source : Model or fitted estimator
        A league, or a rule set that still holds its league.

    Returns
    -------
    onnx.ModelProto
        A graph with inputs as for `to_onnx`. The outputs are ``label`` and ``probabilities``, or
        ``value``, and then ``expert``: the position of the expert that answered.

    Raises
    ------
    ExportError
        If the model is a scorecard or holds no league, or for any cause that `to_onnx` lists.
    """
    model = model_of(source)
    return _checked_graph(league_alone(model), "loe_serve_league", _digest(model))


def experts_to_onnx(source: object) -> tuple[list[onnx.ModelProto], dict[str, Any]]:
    """Export each expert of a league, or each card of a scorecard, as an ONNX graph of its own.

    The caller finds each row's expert from the manifest, and runs only that expert's graph. Every
    graph is run on boundary rows, and is returned only if it answers as its expert does.

    Parameters
    ----------
    source : Model or fitted estimator
        A league, a scorecard, or a rule set that still holds its league.

    Returns
    -------
    graphs : list of onnx.ModelProto
        A graph for each expert, in order. Each takes only the features that its expert uses, in the
        form described for `to_onnx`, and gives ``label`` and ``probabilities``, or ``value``.

        A card's graph has all the inputs and outputs that `to_onnx` gives the scorecard, because
        the policy also reads features that are not on the card.
    manifest : dict
        JSON data that says how to find the nearest expert: the encoding (``terms``), the distance
        (``metric``, ``scales`` and ``whitening``), and the ``file`` name, ``anchor`` and training
        ``rows`` of each of the ``experts``. It also has the ``digest``, ``features`` and
        ``classes`` of the model.

        For a scorecard, each of the ``experts`` has routing ``clauses`` instead of an anchor, and
        a row belongs to the first whose clauses all hold. The ``scale`` and the ``bad_label``
        replace the encoding and the distance.

    Raises
    ------
    ExportError
        If the model holds no league, or for any of the causes that `to_onnx` lists.
    """
    model = model_of(source)
    match model.predictor:
        case RuleSetPredictor() | LeaguePredictor():
            league, digest = _league_of(model), _digest(model)
            graphs = [_expert_graph(model, league, at, digest) for at in range(len(league.experts))]
            return graphs, league_manifest(model, league, digest)
        case ScorecardPredictor() as predictor:
            return _card_graphs(model, predictor), scorecard_manifest(model, predictor.scorecard)
        case _:
            assert_never(model.predictor)


def league_alone(model: Model) -> Model:
    """The model that `league_to_onnx` exports: this one's league, without rules or a policy."""
    return _answering_by(_league_of(model), model)


def _checked_graph(model: Model, name: str, digest: str) -> onnx.ModelProto:
    predictor = predictor_graph(model)
    exported = assemble(model, predictor, name, digest)
    check_graph(model, exported, predictor.tolerance)
    return exported


def _expert_graph(model: Model, league: League, index: int, digest: str) -> onnx.ModelProto:
    """Build and check the graph of one expert, by treating it as a league of one."""
    # With every scale at zero the distance reads no feature, so only the expert's own are required.
    no_scales = (0.0,) * len(league.scales)
    alone = replace(league, experts=(league.experts[index],), scales=no_scales, whitening=())
    expert_model, predictor = _answering_by(alone, model), SingleExpertGraph(alone, model.target)
    exported = assemble(expert_model, predictor, f"loe_serve_expert_{index}", digest)
    check_graph(expert_model, exported, predictor.tolerance, omitted=["expert"])
    return exported


def _card_graphs(model: Model, predictor: ScorecardPredictor) -> list[onnx.ModelProto]:
    """Build and check a graph for each card of a scorecard."""
    graphs = []
    for position in range(len(predictor.cards)):
        card = ScorecardGraph(predictor, model.policy, only_card=position)
        graphs.append(assemble(model, card, f"loe_serve_expert_{position}", model.digest))
    check_card_graphs(model, graphs)
    return graphs


def _league_of(model: Model) -> League:
    if model.kind is ModelKind.SCORECARD:
        raise ExportError(
            "a scorecard has no separate league: export it whole with --format onnx (to_onnx), "
            "or card by card with --format onnx-experts (experts_to_onnx)"
        )
    if model.league is None:
        raise ExportError("the model has no league: its rules were brought, or an edit dropped it")
    return model.league


def _answering_by(league: League, model: Model) -> Model:
    """A copy of the model that answers by this league, and has no rules or policy."""
    return replace(model, kind=ModelKind.LEAGUE, league=league, rules=(), policy=None)


def _digest(model: Model) -> str:
    """The model's digest. It is empty if a foreign expert keeps the model from being saved."""
    return "" if model.league and has_foreign_expert(model.league) else model.digest
