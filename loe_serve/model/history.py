"""How a model came to be: its training, and the edits since. model.proto defines each field."""

from collections.abc import Sequence
from dataclasses import dataclass

from loe_serve.model.hold_out import HoldOut


@dataclass(frozen=True)
class Setting:
    """One parameter of the estimator, with its value as JSON."""

    name: str
    json: str


@dataclass(frozen=True)
class Training:
    """The settings and the data that a model was trained with."""

    settings: tuple[Setting, ...] = ()
    data_fingerprint: str = ""
    hold_out: HoldOut | None = None
    """The rows of the training file that were kept back to test on, if any were."""


@dataclass(frozen=True)
class Edit:
    """One change that a person made to a model."""

    parent_digest: str
    author: str
    note: str
    changes: tuple[str, ...]
    data_fingerprint: str


def last_fingerprint(training: Training, edits: Sequence[Edit]) -> str:
    """The fingerprint of the rows that a model with this history was last counted on."""
    return (edits[-1] if edits else training).data_fingerprint
