"""Describes records and answers in lines of text.

The lines hold users' text unescaped, so pass each through `escaped` before printing it.
"""

import json
from collections.abc import Iterable, Sequence

from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.audit.headlines import action_text, headline
from loe_serve.audit.records import Record, value_json
from loe_serve.model.values import number_text
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import ClauseTrace, DecideResponse, LeagueTrace

RECORD_HEADINGS = f"{'Decision ID':32}  {'Time':27}  {'Digest':8}  Result"


def record_line(record: Record) -> str:
    """One line of `loe audit list`, in the columns of `RECORD_HEADINGS`."""
    header = record.header
    result = _result(record) + (" (erased)" if record.erased_by else "")
    return f"{header.decision_id}  {record.time_text}  {header.model_digest[:8]:8}  {result}"


def record_lines(record: Record) -> list[str]:
    """Everything that a record stores: its header, its reasons and its inputs."""
    header, payload, outcome = record.header, record.payload, record.header.outcome
    why_absent = f"erased by record {record.erased_by}" if record.erased_by else "missing"
    facts = {
        "Record": header.decision_id,
        "Time": record.time_text,
        "Request ID": header.request_id,
        "Caller": header.caller,
        "Subject": payload.subject_ref if payload else "",
        "Model": header.model_digest and f"{header.model} ({header.model_digest})",
        "Chain": f"{header.chain}, number {header.sequence}",
        "Block": header.block_id,
        "Result": _result(record),
        "Arm": outcome.arm and f"{outcome.arm} ({outcome.champion} against {outcome.challenger})",
        "Source": header.model_start.source,
        "Operator": header.operator.name,
        "Underwriter": payload.underwriter if payload else "",
        "Reason": (payload.underwriter_reason if payload else "") or header.operator.reason,
        "Error": payload.error if payload else "",
        "Payload": "" if payload else why_absent,
    }
    lines = [f"{name:11} {text}" for name, text in facts.items() if text]
    if erased := header.erasure.decision_ids:
        lines += ["Erased", *(f"  {decision_id}" for decision_id in erased)]
    if payload:
        lines += _reason_lines(payload.reasons, payload.reason_basis)
    if payload and payload.inputs.fields:
        lines += ["Inputs", *input_lines(payload.inputs)]
    return lines


def input_lines(inputs: Struct) -> list[str]:
    """An indented line for each input, in the order of the names."""
    return [f"  {name} = {_value(inputs.fields[name])}" for name in sorted(inputs.fields)]


def outcome_text(outcome: Outcome) -> str:
    """An outcome in a few words, such as `REFER: PD 13.79% by rule r3 (partial)`."""
    source = f"expert {outcome.expert}"
    if outcome.HasField("score"):
        source = f"card {outcome.rule_id}"
    elif outcome.rule_id:
        partial = " (partial)" if outcome.match == pb.MATCH_PARTIAL else ""
        source = f"rule {outcome.rule_id}{partial}"
    prediction = outcome.prediction or ", ".join(map(number_text, outcome.values))
    return f"{headline(outcome) or prediction} by {source}"


def verdict_lines(answer: DecideResponse) -> list[str]:
    """The action, the PD and the reasons, as the caller received them."""
    lines = [headline(answer) or f"predicted {answer.prediction}"]
    lines += _reason_lines(answer.reasons, answer.reason_basis)
    return lines + (["  and more, in the audit record"] if answer.more_reasons else [])


def _reason_lines(reasons: Sequence[pb.Reason], basis: pb.ReasonBasis.ValueType) -> list[str]:
    heading = {
        pb.REASON_BASIS_NO_FIX: "Reasons (what stood in the way, as no change would be approved)",
        pb.REASON_BASIS_CUT_SHORT: "Reasons (what stood in the way, as the search was cut short)",
    }.get(basis, "Reasons")
    listed = [f"  {number}. {r.text} [{r.code}]" for number, r in enumerate(reasons, start=1)]
    return [heading, *listed] if listed else []


def answer_lines(answer: DecideResponse) -> list[str]:
    """How the answer was reached, and its warnings. They follow the verdict or the record."""
    lines = _scorecard_lines(answer) if answer.HasField("score") else _prediction_lines(answer)
    for derived in answer.trace.derived:
        lines += _derived_lines(derived)
    for referral in answer.trace.referrals:
        lines.append(f"A referral held: {referral.text} [{referral.code}]")
        lines += map(_clause_line, referral.clauses)
    return lines + [f"Warning: {warning.text}" for warning in answer.warnings]


def _derived_lines(derived: pb.DerivedTrace) -> list[str]:
    """A derived feature's formula and value, and the inputs that it was computed from."""
    lines = [f"Derived {derived.feature} = {derived.formula} = {_observed(derived.observed)}"]
    for own in derived.inputs:
        note = "  (a special code, which the formula takes as missing)" if own.special else ""
        lines.append(f"  {own.feature} = {_observed(own.observed)}{note}")
    return lines


def _scorecard_lines(answer: DecideResponse) -> list[str]:
    """The card that scored, the cards passed over, and the points that sum to the score."""
    card, trace = answer.rule, answer.trace
    bad_rate = f", bad rate {card.bad_rate:.1%}" if card.HasField("bad_rate") else ""
    lines = [
        f"{_card_title(card)} scored this applicant. It is for: {card.text}",
        f"  coverage {card.coverage:.1%}{bad_rate}; {trace.summary}",
        *map(_clause_line, trace.clauses),
    ]
    for other in trace.passed_over:
        lines += [f"{_card_title(other)} was passed over", *map(_clause_line, other.failed)]
    if not trace.HasField("scorecard"):
        return lines
    lines += ["Points  Baseline  Bin", f"{trace.scorecard.base_points:6}{'':12}base points"]
    for own in trace.scorecard.characteristics:
        where = f"{own.feature} is in no bin, so it earns the average" if own.unseen else own.bin
        observed = f"(observed: {_observed(own.observed)})"
        lines.append(f"{own.points:6}  {own.baseline_points:8.1f}  {where}  {observed}")
    return [*lines, f"{answer.score:6}{'':12}score"]


def _card_title(card: pb.RuleSummary | pb.RuleTrace) -> str:
    return f"Card {card.rank} ({card.id}{card.name and ', '}{card.name})"


def _prediction_lines(answer: DecideResponse) -> list[str]:
    """The trace of a rule set or a league, after the probabilities if there is no action or PD."""
    lines = []
    if answer.probabilities and not headline(answer):
        shares = sorted(answer.probabilities.items(), key=lambda item: (-item[1], item[0]))
        lines.append("Probabilities: " + ", ".join(f"{label} {p:.1%}" for label, p in shares))
    if answer.HasField("rule"):
        lines += _rule_set_lines(answer.rule, answer.trace)
    if answer.trace.HasField("league"):
        lines += [answer.trace.summary.capitalize(), *_league_lines(answer.trace.league)]
    return lines


def _rule_set_lines(rule: pb.RuleSummary, trace: pb.Trace) -> list[str]:
    """The rule that fired, and the other rules that were tried."""
    lines = [f"Rule {rule.rank} ({rule.id}{', pinned' if rule.pinned else ''}) fired: {rule.text}"]
    if rule.action:
        cause = "fixed by a person" if rule.action_is_fixed else "by the cut-offs"
        lines.append(f"  the rule's action is {action_text(rule.action)}, {cause}")
    lines += [f"  {_rule_measures(rule)}; {trace.summary}", *map(_clause_line, trace.clauses)]
    for other in trace.passed_over:
        lines += [f"{_rule_title(other)} was passed over", *map(_clause_line, other.failed)]
    lines += [f"{_rule_title(other)} also matched" for other in trace.also_matched]
    if trace.HasField("otherwise_failed"):
        lines.append(f"{_rule_title(trace.otherwise_failed)}, the otherwise rule, did not hold")
        lines += map(_clause_line, trace.otherwise_failed.failed)
    return lines


def _rule_measures(rule: pb.RuleSummary) -> str:
    measures = {
        "estimated_pd": f"estimated PD {rule.estimated_pd:.2%}",
        "bad_rate": f"training bad rate {rule.bad_rate:.2%}",
        "precision": f"precision {rule.precision:.1%}",
        "squared_error": f"squared error {rule.squared_error:.6g}",
    }
    present = {field.name for field, _ in rule.ListFields()}
    texts = [text for name, text in measures.items() if name in present]
    return ", ".join([*texts, f"coverage {rule.coverage:.1%}"])


def _rule_title(rule: pb.RuleTrace) -> str:
    return f"Rule {rule.rank} ({rule.id}, {headline(rule) or rule.prediction})"


def _league_lines(trace: LeagueTrace) -> list[str]:
    """How a league chose its expert, and how that expert reached its answer."""
    agreement = "agrees" if trace.routing_agrees else "would have chosen otherwise"
    lines = [f"  distances: {_numbers(trace.distances)}", f"The surrogate {agreement}"]
    lines += map(_clause_line, trace.routing_path)
    if trace.expert_path:
        lines += ["The expert's path", *map(_clause_line, trace.expert_path)]
    if trace.baseline:
        lines.append(f"The expert's score: {_numbers(trace.baseline)} for its average row, plus")
        for part in trace.contributions:
            lines.append(
                f"  {_numbers(part.amounts):>10}  {part.feature} = {_value(part.observed)}"
            )
    return lines


def _numbers(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.4g}" for value in values)


def _result(record: Record) -> str:
    """What a record says happened, in a few words."""
    header = record.header
    match record.kind:
        case "decision":
            return outcome_text(header.outcome)
        case "refusal":
            return f"refused: {header.refusal.code}"
        case "erasure":
            cause = "purge" if header.erasure.HasField("before_us") else "erasure"
            return f"{cause} of {len(header.erasure.decision_ids)} of the payloads"
        case "hold":
            return "legal hold"
        case "final_decision":
            final = header.final_decision
            return f"final decision {action_text(final.action)} on {final.decision_id}"
        case "loan_outcome":
            status = f" {record.payload.loan_status}" if record.payload else ""
            return f"loan outcome{status} of {header.loan_outcome.decision_id}"
        case "model_start":
            return f"model {header.model} started on {header.model_start.replica}"
        case "model_end":
            end = header.model_end
            return f"model {header.model} {end.cause}, ending release {end.start_id}"
        case _:
            return f"release of hold {header.release.hold_id}"


def _clause_line(clause: ClauseTrace) -> str:
    observed = _observed(clause.observed)
    return f"  {'held' if clause.held else 'failed':6}  {clause.text}  (observed: {observed})"


def _observed(value: Value) -> str:
    return "missing" if value.HasField("null_value") else _value(value)


def _value(value: Value) -> str:
    return json.dumps(value_json(value), ensure_ascii=False)
