"""Prints what a replay, or a comparison with another model, finds."""

from collections import Counter
from typing import assert_never

from loe_serve.audit.headlines import action_text
from loe_serve.audit.replay import (
    ComparisonDifference,
    ModelComparison,
    OutcomeDifference,
    OutcomeGroup,
    ReasonDifference,
    Replay,
    ReplayDifference,
    ReplayFailure,
    ScoringChange,
)
from loe_serve.cli.audit.output import conclude, print_lines
from loe_serve.cli.audit.texts import outcome_text
from loe_serve.cli.output import counted, escaped
from loe_serve.v1.audit_pb2 import RecordPayload
from loe_serve.v1.decision_pb2 import ReasonBasis

_SCORING_CHANGES = {
    ScoringChange.GAINS_SCORE: "a score, where the record has none",
    ScoringChange.LOSES_SCORE: "no score, where the record has one",
    ScoringChange.CARD: "another card",
    ScoringChange.SCORE: "another score",
    ScoringChange.PD: "the same score, but another PD",
    ScoringChange.GRADE: "another grade",
    ScoringChange.RULE_PD: "another PD",
}


def print_replay(replay: Replay) -> None:
    """Run a replay and print each difference, then the verdict. Exit with 1 if any was found."""
    differences = print_lines(f"record {one.decision_id}: {_replay_text(one)}" for one in replay)
    conclude(differences, f"{counted(replay.decisions, 'decision')} replayed, {_skipped(replay)}")


def print_comparison(comparison: ModelComparison) -> None:
    """Run a comparison and print each decision that would change, then the totals."""
    print_lines(f"record {one.decision_id}: {_comparison_text(one)}" for one in comparison)
    changed, compared = comparison.changes.total(), counted(comparison.compared, "decision")
    print(f"{changed:,} of {compared} would change; {_skipped(comparison)}")
    changes: Counter[str] = Counter()
    for (was, now), count in comparison.changes.items():
        changes[_change_text(was, now)] += count
    for change, count in changes.most_common():
        print(escaped(f"  {count:,}  {change}"))
    if comparison.has_pds:
        _print_scoring_changes(comparison)
    for cause, count in comparison.undecided.most_common():
        print(escaped(f"{counted(count, 'more decision')} could not be compared ({cause})"))


def _print_scoring_changes(comparison: ModelComparison) -> None:
    """Tell the changed actions apart from the decisions that would only be scored differently."""
    if changed := comparison.changes.total():
        actions = comparison.changed_actions
        print(
            f"Of these, {actions:,} would change action, and {changed - actions:,} only prediction"
        )
    if comparison.rescored:
        rescored = counted(comparison.rescored, "other decision")
        print(f"{rescored} would keep the same action and prediction, but get")
    for change, text in _SCORING_CHANGES.items():
        if count := comparison.scoring_changes[change]:
            print(f"  {count:,}  {text}")


def _replay_text(difference: ReplayDifference) -> str:
    match difference:
        case OutcomeDifference(recorded=was, replayed=now):
            return f"recorded {outcome_text(was)}; replayed {outcome_text(now)}"
        case ReasonDifference(recorded=stored, replayed=rebuilt):
            return f"recorded reasons {_reasons_text(stored)}; replayed {_reasons_text(rebuilt)}"
        case ReplayFailure(error=error):
            return f"cannot be replayed: {error}"
        case _:
            assert_never(difference)


def _comparison_text(difference: ComparisonDifference) -> str:
    match difference:
        case OutcomeDifference(recorded=was, replayed=now):
            return f"recorded {outcome_text(was)}; would be {outcome_text(now)}"
        case ReplayFailure(error=error):
            return f"cannot be compared: {error}"
        case _:
            assert_never(difference)


def _change_text(was: OutcomeGroup, now: OutcomeGroup) -> str:
    if was.action and was.action == now.action:
        return f"still {action_text(was.action)}, with another predicted label"
    return f"{_group_text(was)} -> {_group_text(now)}"


def _group_text(group: OutcomeGroup) -> str:
    if group.action:
        return action_text(group.action)
    return "a value" if group.label is None else group.label


def _reasons_text(payload: RecordPayload) -> str:
    reasons = ", ".join(f"{reason.text} [{reason.code}]" for reason in payload.reasons)
    if not payload.reason_basis:
        return reasons or "none"
    return f"{reasons or 'none'} ({ReasonBasis.Name(payload.reason_basis)})"


def _skipped(rerun: Replay | ModelComparison) -> str:
    also = f" and {counted(rerun.erased, 'erased decision')}" if rerun.erased else ""
    return f"{counted(rerun.refusals, 'refusal')}{also} skipped"
