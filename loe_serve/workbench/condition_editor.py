"""The server's side of the editor for conditions that must all hold.

`templates/conditions.html` hands `static/conditions.js` the features and the present conditions.
The script posts the edited conditions back in the same form, as JSON in one field.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from loe_serve.errors import DataError
from loe_serve.lending.review.forms import ClauseForm
from loe_serve.lending.review.thresholds import printed_threshold
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.values import number_text
from loe_serve.workbench.typed_numbers import typed_number


class _Line(BaseModel):
    """One condition as the editor holds it. Numbers are the text that was typed."""

    feature: str
    numbers: Literal["none", "any", "bounded"] = "none"
    low_test: Literal["", "above", "at_least"] = ""
    low: str = ""
    high_test: Literal["", "at_most", "below"] = ""
    high: str = ""
    listed: list[str] = []
    missing: bool = False


_LINES = TypeAdapter(list[_Line])


def condition_choices(
    features: Iterable[Feature], clauses: Sequence[Clause] = ()
) -> dict[str, Any]:
    """What the `condition_editor` macro takes: the features to offer, and the present clauses."""
    return {
        "features": [
            {"name": own.name, "is_number": own.is_number, "listed": _texts(_offered(own))}
            for own in features
        ],
        "lines": [_line(clause).model_dump() for clause in clauses],
    }


def read_conditions(text: str, features: Mapping[str, Feature]) -> list[ClauseForm]:
    """Read the editor's field as one or more conditions, or say in a DataError what is lacking."""
    try:
        lines = _LINES.validate_json(text)
    except ValidationError:
        raise DataError("the conditions could not be read; reload the page") from None
    if not lines:
        raise DataError("give at least one condition")
    forms = [_condition(line, features) for line in lines]
    for form in forms:
        form.checked_clause(features, "a condition")
    return forms


def _offered(feature: Feature) -> list[float | str]:
    """A feature's categories or special codes, in their declared order if they have one."""
    ordered = [name for name in feature.order if name in feature.listed]
    return list(dict.fromkeys([*ordered, *feature.listed]))


def _line(clause: Clause) -> _Line:
    line = _Line(feature=clause.feature, listed=_texts(clause.values), missing=clause.missing)
    if span := clause.range:
        line.numbers = "bounded" if clause.thresholds else "any"
        if span.above is not None:
            low = printed_threshold(span.above)
            line.low_test, line.low = "above" if low == span.above else "at_least", number_text(low)
        if span.at_most is not None:
            high = printed_threshold(span.at_most)
            line.high_test = "at_most" if high == span.at_most else "below"
            line.high = number_text(high)
    return line


def _condition(line: _Line, features: Mapping[str, Feature]) -> ClauseForm:
    name = line.feature
    if name not in features:
        raise DataError("choose a characteristic for each condition")
    keys: dict[str, Any] = {"feature": name, "one_of": line.listed, "missing": line.missing}
    if line.numbers == "any":
        keys["range"] = {}
    elif line.numbers == "bounded":
        for test, text in ((line.low_test, line.low), (line.high_test, line.high)):
            if test:
                keys[test] = typed_number(text, f"the limit of {name}")
    if not (keys.keys() - {"feature", "one_of", "missing"} or line.listed or line.missing):
        raise DataError(f"tick at least one value of {name}")
    try:
        return ClauseForm.model_validate(keys)
    except ValidationError:
        raise DataError(f"no value of {name} lies between {line.low} and {line.high}") from None


def _texts(values: Iterable[float | str]) -> list[str]:
    return [value if isinstance(value, str) else number_text(value) for value in values]
