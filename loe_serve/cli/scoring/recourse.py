"""`loe recourse`: explain one applicant's action, and show what would be approved."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from loe_serve.cli.options import ModelFile
from loe_serve.cli.output import escaped, print_json, warn
from loe_serve.errors import DataError
from loe_serve.files import read_text

if TYPE_CHECKING:
    from loe_serve.model.decisions import Decision
    from loe_serve.model.model import Model

_BASIS_NOTES = {
    "no_fix": "No change would be approved, so the reasons do not come from the search.",
    "cut_short": "The search reached its bound, so the reasons do not come from it.",
}


def recourse(
    model: ModelFile,
    applicant: Annotated[str, typer.Argument(help="Features as a JSON object, or a file of one.")],
    max_options: Annotated[int, typer.Option(min=1, help="The most alternatives to give.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """Show an applicant's action and reasons, and what would be approved. Nothing is audited."""
    from loe_serve.lending.reasons.advisor import Advisor
    from loe_serve.model.model import load

    loaded = load(model)
    advisor, decision = Advisor(loaded), loaded.decide(_read_applicant(applicant))
    reasons, basis = advisor.reasons(decision)
    found = advisor.recourse(decision, max_options)
    for name in decision.unseen:
        warn(loaded.by_name[name].unseen_warning(decision.row[name]))
    if as_json:
        form = {
            "action": decision.action,
            "reasons": [reason._asdict() for reason in reasons],
            "reason_basis": basis,
            "options": [_without_none(vars(option)) for option in found.options],
            "cut_short": found.cut_short,
        }
        if loaded.inputs.derived:
            form["approximate"] = found.approximate
        form |= _without_none({"score": decision.score, "pd": decision.pd, "grade": decision.grade})
        print_json(form)
        return
    print(decision.action)
    if loaded.scorecard:
        print(escaped(_score_text(loaded, decision)))
    elif decision.pd is not None:
        print(f"PD {decision.pd:.3g}")
    for number, reason in enumerate(reasons, start=1):
        print(escaped(f"Reason {number}: {reason.text} [{reason.code}]"))
    if basis in _BASIS_NOTES:
        print(_BASIS_NOTES[basis])
    for option in found.options:
        changes = (
            f"{name} from {_value_text(decision.row[name])} to {_value_text(value)}"
            for name, value in option.changes.items()
        )
        score = "" if option.score is None else f" (score {option.score})"
        print(escaped(f"Approved with {' and '.join(changes)}{score}"))
    if found.options and found.cut_short:
        print("The search reached its bound, so there may be more options.")
    if reasons and not found.options:
        why = "none was found" if found.approximate else "none would be approved"
        why = "the search reached its bound" if found.cut_short else why
        print(f"No recourse by the features that the policy marks changeable: {why}")
    if found.approximate:
        print("Inputs of derived features were tried at round values, so other options may exist.")


def _without_none(form: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys that have no value for this model, such as a rule set's score."""
    return {key: value for key, value in form.items() if value is not None}


def _score_text(model: "Model", decision: "Decision") -> str:
    """A scorecard's answer, and the score that approval takes."""
    from loe_serve.lending.reasons.scorecard.space import approval_score

    assert model.scorecard
    cut_off = approval_score(model.scorecard.scale, model.policy_engine.policy)
    grade = f", grade {decision.grade}" if decision.grade else ""
    return (
        f"Score {decision.score}, PD {decision.pd:.3g}{grade}. Approval needs a score of {cut_off}."
    )


def _read_applicant(given: str) -> dict[str, Any]:
    """Read the APPLICANT argument, which is either JSON or the name of a JSON file."""
    from loe_serve.lending.json_input import parse_json

    is_inline = given.lstrip().startswith(("{", "["))
    features = parse_json(given if is_inline else read_text(given), "the applicant")
    if not isinstance(features, dict):
        raise DataError('the applicant must be a JSON object, such as {"income": 5200}')
    return features


def _value_text(value: float | str | None) -> str:
    from loe_serve.model.values import text_form

    return "missing" if value is None else str(text_form(value))
