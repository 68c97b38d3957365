"""Training takes the columns by name, so that their order in a table changes no answer."""

import re
from collections.abc import Iterable
from dataclasses import replace

from loe_serve.model.model import Model


def learning_order(names: Iterable[str]) -> list[str]:
    """Digits sort as numbers, which keeps an array's columns x2 and x10 in their order."""

    def key(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return sorted(names, key=key)


def in_table_order(model: Model, columns: Iterable[str]) -> Model:
    """Puts the contract back in the table's order, by which an array's columns are known."""
    features = tuple(model.by_name[name] for name in columns if name in model.by_name)
    league = model.league
    if league:
        shares = dict(zip(model.by_name, league.importances, strict=True))
        league = replace(league, importances=tuple(shares[f.name] for f in features))
    return replace(model, features=features, league=league)
