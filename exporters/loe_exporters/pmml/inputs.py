"""Declares the inputs, and reads each as the model does."""

import string
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element

from loe_exporters.pmml.elements import (
    apply,
    element,
    first_of,
    if_present,
    joined,
    look_up,
    ref,
    typed,
)
from loe_exporters.pmml.fields import Fields, unused_name
from loe_serve.model.features import Feature
from loe_serve.model.spellings import BLANKS

_FOLD = "withoutBlanksOrCapitals"


def data_field(feature: Feature) -> Element:
    """An input's entry in the data dictionary."""
    if feature.is_number:
        shown = f"{feature.name} in {feature.unit}" if feature.unit else None
        return element("DataField", name=feature.name, displayName=shown, **typed("double"))
    listed = [element("Value", value=category) for category in feature.categories]
    return element("DataField", *listed, name=feature.name, **typed("string"))


def mining_field(feature: Feature) -> Element:
    """An input's entry in a mining schema. By default a new category would get no answer."""
    treatment = None if feature.is_number else "asIs"
    return element("MiningField", name=feature.name, invalidValueTreatment=treatment)


def number_field(name: str, decimals: Mapping[float, float], fields: Fields) -> str:
    """The field of a number, with the four-byte values of `Inputs.snaps` read as decimals."""
    if not decimals:
        return name
    is_widened = apply("isIn", ref(name), *decimals)
    value = apply("if", is_widened, look_up(name, decimals, "double"), ref(name))
    return fields.derive(f"{name} (read)", "double", if_present([ref(name)], value))


def category_field(feature: Feature, fields: Fields) -> str:
    """The field that holds the category that an input's text means.

    Every text that training never saw becomes one category, because some engines would otherwise
    take it for missing.
    """
    name, unseen = feature.name, unused_name("(unseen)", feature.categories)
    exact: Mapping[str, str | None] = {"": None} | {own: own for own in feature.categories}
    other: Element | str = unseen
    if feature.forgiving:
        exact, by_key = feature.spellings.exact, feature.spellings.by_key
        folded = if_present([ref(name)], _key(feature, fields))
        key = fields.derive(f"{name} (key)", "string", folded)
        meanings = {own: meant for own, meant in by_key.items() if meant is not None}
        other = _unless_missing(key, by_key, look_up(key, meanings, "string", unseen))
    known = [(apply("isIn", ref(name), *feature.categories), ref(name))]
    value = _unless_missing(name, exact, first_of(known if feature.categories else [], other))
    categories = (*feature.categories, unseen)
    return fields.derive(f"{name} (read)", "string", if_present([ref(name)], value), categories)


def _unless_missing(field: str, meanings: Mapping[str, str | None], value: Element) -> Element:
    """The value, or missing if the field holds a text that means missing."""
    words = [text for text, meant in meanings.items() if meant is None and text]
    tests = [apply("isNotIn", ref(field), *words)] if words else []
    if meanings.get("", "") is None:
        tests.append(apply("matches", ref(field), r"[\s\S]"))  # it is not empty
    return apply("if", joined("and", tests), value)


def _key(feature: Feature, fields: Fields) -> Element:
    """An input's text as `Spellings.key` gives it.

    PMML's `lowercase` would not do, because it depends on the engine's locale. Folding all of A to
    Z changes no match: a letter that the feature's own table lacks is in none of its keys.
    """
    if not fields.functions:
        blanks = "".join(f"\\x{{{ord(blank):X}}}" for blank in BLANKS)
        # An empty group stands for the empty text, because some engines read that as missing.
        bare = apply("replace", ref("text"), f"[{blanks}]()", "$1")
        parameter = element("ParameterField", name="text", **typed("string"))
        body = _in_lower_case(bare, string.ascii_uppercase)
        fields.functions.append(
            element("DefineFunction", parameter, body, name=_FOLD, **typed("string"))
        )
    others = [capital for capital in feature.spellings.lower_case if not capital.isascii()]
    return _in_lower_case(apply(_FOLD, ref(feature.name)), others)


def _in_lower_case(text: Element, capitals: Iterable[str]) -> Element:
    for capital in capitals:
        text = apply("replace", text, capital, capital.lower())
    return text
