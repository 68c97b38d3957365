"""The output tensors that a model has, and their values in an answer of DecideColumns."""

from collections.abc import Callable, Sequence
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np

from loe_serve.errors import DataError
from loe_serve.service.inference.inputs import quoted
from loe_serve.service.inference.tensors import DATATYPES, OutputTensor, Values
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1 import model_pb2


class Output(NamedTuple):
    """One of a model's outputs."""

    name: str
    datatype: str
    shape: tuple[int, ...]
    """The first size is -1, for the number of rows."""
    values: Callable[[pb.DecideColumnsResponse], Values]

    def tensor(self, response: pb.DecideColumnsResponse) -> OutputTensor:
        """Take this output's values from an answer."""
        return OutputTensor(self.name, self.datatype, self.values(response))


def outputs_of(model: pb.GetModelResponse) -> list[Output]:
    """List the outputs that a model can give."""
    outputs = [Output("decision_id", "BYTES", (-1,), _decision_ids), *_predictions(model.target)]
    if model.rules or model.HasField("scorecard"):
        outputs.append(_from_answers("rule_id", "BYTES", lambda answer: answer.rule.id))
        if model.HasField("scorecard"):
            outputs.append(_from_answers("score", "FP64", partial(_optional, "score")))
            outputs.append(_from_answers("grade", "BYTES", lambda answer: answer.grade))
        if model.target.HasField("bad_class"):
            outputs.append(_from_answers("pd", "FP64", partial(_optional, "pd")))
    if model.HasField("policy"):
        width = model.policy.max_reasons
        outputs.append(_from_answers("action", "BYTES", _action))
        outputs.append(Output("reason_codes", "BYTES", (-1, width), partial(_reason_codes, width)))
    outputs.append(Output("warning_count", "INT32", (-1,), _warning_counts))
    outputs.append(_from_answers("model", "BYTES", lambda answer: answer.model))
    return outputs


def choose_outputs(offered: list[Output], names: Sequence[str]) -> list[Output]:
    """Return the named outputs in the order of the names, or all if there is no name."""
    by_name = {output.name: output for output in offered}
    for name in names:
        if name not in by_name:
            raise DataError(f"the model has no output {quoted(name)}; it has {', '.join(by_name)}")
    return [by_name[name] for name in dict.fromkeys(names)] or offered


def _predictions(target: model_pb2.Target) -> list[Output]:
    if labels := list(target.classes):

        def probabilities(answer: pb.DecideResponse) -> list[float]:
            return [answer.probabilities.get(label, nan) for label in labels]

        return [
            _from_answers("prediction", "BYTES", lambda answer: answer.prediction),
            _from_answers("probabilities", "FP64", probabilities, len(labels)),
        ]
    if (count := len(target.names)) > 1:

        def values(answer: pb.DecideResponse) -> list[float]:
            return list(answer.values) if len(answer.values) == count else [nan] * count

        return [_from_answers("prediction", "FP64", values, count)]
    return [_from_answers("prediction", "FP64", partial(_optional, "value"))]


def _from_answers(
    name: str, datatype: str, value_of: Callable[[pb.DecideResponse], object], *width: int
) -> Output:
    """Make an output that reads each distinct answer once, and repeats it for its rows."""

    def values(response: pb.DecideColumnsResponse) -> Values:
        distinct = np.array(list(map(value_of, response.answers)), DATATYPES[datatype].dtype)
        return distinct.reshape(-1, *width)[list(response.answer_indexes)]

    return Output(name, datatype, (-1, *width), values)


def _optional(field: str, answer: pb.DecideResponse) -> float:
    return float(getattr(answer, field)) if answer.HasField(field) else nan  # type: ignore[arg-type]


def _action(answer: pb.DecideResponse) -> str:
    return model_pb2.Action.Name(answer.action).removeprefix("ACTION_") if answer.action else ""


def _decision_ids(response: pb.DecideColumnsResponse) -> Values:
    return np.array(list(response.decision_ids), dtype=object)


def _reason_codes(width: int, response: pb.DecideColumnsResponse) -> Values:
    """Give each row's codes, padded with empty text. A challenger may need more than `width`."""
    if not response.reason_list_indexes:
        return np.full((len(response.decision_ids), width), "", dtype=object)
    codes = [reason.code for reason in response.reasons]
    lists = [[codes[position] for position in listed.reasons] for listed in response.reason_lists]
    width = max(width, *map(len, lists))
    padded = np.array([listed + [""] * (width - len(listed)) for listed in lists], dtype=object)
    return padded[list(response.reason_list_indexes)]


def _warning_counts(response: pb.DecideColumnsResponse) -> Values:
    rows = [row for warning in response.warnings for row in warning.rows]
    return np.bincount(np.array(rows, np.intp), minlength=len(response.decision_ids))
