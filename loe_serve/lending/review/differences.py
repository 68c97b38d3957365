"""One difference between two models, and the differences that any two kinds of model can have."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from loe_serve.model.clauses import Clause, all_seen
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.values import number_text

_MOST_NAMED = 5


class Part(StrEnum):
    """The part of a model that differs. Each value is the part's name in a line of text."""

    KIND = "kind of model"
    LABELS = "labels"
    CLASS_WEIGHTS = "class weights"
    FEATURE = "feature"
    MATCHING = "matching of"
    UNIT = "unit of"
    DECIMAL_MARK = "decimal mark of"
    SEEN_VALUE = "value seen in training"
    SCALE = "scale"
    CARD = "card"
    POSITION = "place in the routing order"
    NAME = "name"
    ROUTE = "route"
    BASE_POINTS = "base points"
    CHARACTERISTIC = "characteristic"
    ORDER = "order of characteristics"
    BIN = "bin"
    UNSEEN_POINTS = "points for an unseen value of"
    BASELINE = "reason baseline of"
    STORED = "stored value"


@dataclass(frozen=True)
class Difference:
    """A part that differs between two models. A model that lacks the part has None.

    The values of a bin, and of the other parts that hold points, are numbers of points.
    """

    part: Part
    old: str | float | None
    new: str | float | None
    subject: str = ""
    """Which one of its kind the part is: a feature's name, a bin's text or a key of the scale."""
    card: int | None = None
    """The card's number, from 1. It is that in the new model, unless the card was removed."""

    @property
    def words(self) -> str:
        """Such as "card 1: base points: 480 -> 482" or "card 1: added bin age > 30 (5 points)"."""
        where = f"card {self.card}: " if self.card else ""
        what = f"{self.part} {self.subject}".rstrip()
        if self.old is not None and self.new is not None:
            return f"{where}{what}: {self._shown(self.old, unit=False)} -> {self._shown(self.new)}"
        verb, value = ("added", self.new) if self.old is None else ("removed", self.old)
        assert value is not None
        return f"{where}{verb} {what} ({self._shown(value)})"

    @property
    def text(self) -> str:
        """The words, after "+" if the part was added, "-" if it was removed, or else "~"."""
        sign = "+" if self.old is None else "-" if self.new is None else "~"
        return f"{sign} {self.words}"

    def _shown(self, value: str | float, unit: bool = True) -> str:
        text = value if isinstance(value, str) else number_text(float(value))
        if unit and self.part is Part.BIN:
            return f"{text} point" if value in (1, -1) else f"{text} points"
        return text


def general_differences(old: Model, new: Model) -> tuple[Difference, ...]:
    """Compare the kinds, the labels, the class weights, the features in use and their reading."""
    before, after = _summary(old), _summary(new)
    found = [Difference(part, before[part], after[part]) for part in before]
    if before[Part.LABELS] != after[Part.LABELS]:  # weights of other classes do not compare
        found = [one for one in found if one.part is not Part.CLASS_WEIGHTS]
    was, now = _features_in_use(old), _features_in_use(new)
    for name in was | now:
        kinds = [str(own[name].kind) if name in own else None for own in (was, now)]
        found.append(Difference(Part.FEATURE, kinds[0], kinds[1], name))
    found += _reading_differences(old, new)
    return tuple(one for one in found if one.old != one.new)


def _features_in_use(model: Model) -> dict[str, Feature]:
    """The features that a model tests, and then the inputs that they are derived from."""
    tested = {feature.name: feature for feature in model.used}
    sources = (source for own in model.used if own.expression for source in own.inputs)
    return tested | {name: model.by_name[name] for name in sources}


def _reading_differences(old: Model, new: Model) -> Iterator[Difference]:
    """Compare how two models read each input that both of them look at."""
    earlier = {own.name: own for own in (*old.inputs.required, *old.inputs.optional)}
    for feature in (*new.inputs.required, *new.inputs.optional):
        if was := earlier.get(feature.name):
            before, after = _reading(was), _reading(feature)
            yield from (Difference(part, before[part], after[part], was.name) for part in before)


def _reading(feature: Feature) -> dict[Part, str | None]:
    return {
        Part.MATCHING: "forgiving" if feature.forgiving else "exact",
        Part.UNIT: feature.unit or None,
        Part.DECIMAL_MARK: repr(feature.decimal_mark) if feature.decimal_mark else None,
    }


def seen_differences(old: Model, new: Model) -> tuple[Difference, ...]:
    """List the values that only one model saw in training, of the features that both use.

    An unseen value earns a warning, and the policy may refer it.
    """
    earlier, found = {feature.name: feature for feature in old.used}, []
    for feature in new.used:
        if (was := earlier.get(feature.name)) and was.kind is feature.kind:
            before, after = (dict.fromkeys(seen_values(own)) for own in (was, feature))
            for value in before | after:
                seen = ["yes" if value in own else "no" for own in (before, after)]
                subject = f"({value.text(feature)})"
                found.append(Difference(Part.SEEN_VALUE, seen[0], seen[1], subject))
    return tuple(one for one in found if one.old != one.new)


def lost_values_text(parent: Model, sample: Sample) -> str:
    """The first few values of used features that a model saw and that new rows lack, if any."""
    lost = []
    for old in parent.used:
        if new := sample.columns.features.get(old.name):
            still_seen = set(seen_values(new))
            lost += [value.text(old) for value in seen_values(old) if value not in still_seen]
    more = f"; and {len(lost) - _MOST_NAMED:,} more" if lost[_MOST_NAMED:] else ""
    return "; ".join(lost[:_MOST_NAMED]) + more


def seen_values(feature: Feature) -> Iterator[Clause]:
    """A clause for each thing that training saw: ordinary numbers, a code, a category, missing."""
    seen, name = all_seen(feature), feature.name
    if seen.range:
        yield Clause(name, seen.range)
    yield from (Clause(name, codes=(code,)) for code in seen.codes)
    yield from (Clause(name, categories=(category,)) for category in seen.categories)
    if seen.missing:
        yield Clause(name, missing=True)


def _summary(model: Model) -> dict[Part, str]:
    target = model.target
    return {
        Part.KIND: model.kind.replace("_", " "),
        Part.LABELS: ", ".join(map(repr, target.classes)) or "none",
        Part.CLASS_WEIGHTS: ", ".join(map(number_text, target.class_weights)),
    }
