"""Rewrites the library's messages, which are made for a terminal, as sentences for a page."""

import re
from collections.abc import Sequence
from dataclasses import replace

from loe_serve.model.model import Model
from loe_serve.workbench.journal import Step

_RULE_ID = r"\br[0-9a-f]{9}\b"
_CUT_OFFS = {
    "approve_up_to": "PD to approve up to",
    "decline_from": "PD to decline from",
    "approve_from_score": "Score to approve from",
    "decline_up_to_score": "Score to decline up to",
}


def sentence(text: str, *models: Model) -> str:
    """A message with a capital letter and a full stop.

    In place of a rule's ID stands its number in the first of `models` that has the rule.
    """
    text = _line(text, models)
    return text if text.endswith((".", "?", "!")) else f"{text}."


def difference(line: str, original: Model, current: Model) -> str:
    """A line of `loe diff` without its sign. A removed rule has its number in the original."""
    return _line(re.sub(f"^({_RULE_ID}) (?!was )", r"\1: ", line), (current, original))


def reworded(step: Step, before: Model) -> Step:
    """A step with its texts reworded for a page. They number the rules as they were in `before`."""
    return replace(
        step,
        texts=tuple(_line(text, (before, step.model)) for text in step.texts),
        warnings=tuple(sentence(text, step.model, before) for text in step.warnings),
    )


def summary(step: Step) -> str:
    """All that a reworded step did, as one paragraph."""
    return " ".join(f"{text.removesuffix('.')}." for text in step.texts)


def _line(text: str, models: Sequence[Model]) -> str:
    key, colon, rest = text.partition(": ")
    text = _with_rule_numbers(_CUT_OFFS.get(key, key) + colon + rest, models)
    names = (feature.name for model in models for feature in model.features)
    # A feature's name, a setting's and a file's would be wrong with a capital.
    if re.match(r"\w*[_./]", text) or any(f"{text} ".startswith(_as_word(own)) for own in names):
        return text
    return text[:1].upper() + text[1:]


def _as_word(name: str) -> tuple[str, ...]:
    return f"{name} ", f"{name}:", f"{name}'"


def _with_rule_numbers(text: str, models: Sequence[Model]) -> str:
    numbers = {
        rule.id: number for model in reversed(models) for number, rule in enumerate(model.rules, 1)
    }

    def named(found: re.Match[str]) -> str:
        return f"rule {numbers[found[1]]}" if found[1] in numbers else found[0]

    def changed(found: re.Match[str]) -> str:
        is_in_place = numbers.get(found[1]) == numbers.get(found[2])
        return f"changed {found[1]}" + ("" if is_in_place else f", which is now {found[2]}")

    text = re.sub(f"^changed ({_RULE_ID}) to ({_RULE_ID})", changed, text)
    return re.sub(f"(?:rules? )?({_RULE_ID})", named, text)
