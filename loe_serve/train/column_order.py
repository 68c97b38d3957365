"""Makes training independent of the order of a table's columns, by sorting them by name."""

import re
from collections.abc import Iterable
from dataclasses import replace

from loe_serve.model.columns import Columns
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample


def learning_order(names: Iterable[str]) -> list[str]:
    """Sort column names for training. Digits compare as numbers, so x2 comes before x10."""

    def key(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return sorted(names, key=key)


def in_learning_order(sample: Sample) -> Sample:
    """The sample with its columns in `learning_order`."""
    given, names = sample.columns, learning_order(sample.columns.features)
    columns = Columns([given.features[n] for n in names], [given[n] for n in names], len(given))
    return replace(sample, columns=columns)


def in_table_order(model: Model, columns: Iterable[str]) -> Model:
    """Put a trained model's features back in the order of the user's table.

    An array has no column names, so the model finds its columns by this order.
    """
    features = tuple(model.by_name[name] for name in columns if name in model.by_name)
    league = model.league
    if league:
        shares = dict(zip(model.by_name, league.importances, strict=True))
        league = replace(league, importances=tuple(shares[f.name] for f in features))
    return replace(model, features=features, league=league)
