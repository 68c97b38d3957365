"""The flags of `loe train` that only a scorecard takes."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import typer

from loe_serve.errors import DataError

MaxFeatures = Annotated[
    int | None, typer.Option(min=1, help="The most features in a scorecard [default: 15].")
]
MaxBins = Annotated[int | None, typer.Option(min=2, help="The most bins on a card [default: 65].")]
MinBinShare = Annotated[
    float | None, typer.Option(help="The smallest share of a card's rows in a bin [default: 0.01].")
]
Force = Annotated[
    list[str] | None, typer.Option(metavar="FEATURE", help="A feature that must be on every card.")
]
Cuts = Annotated[
    list[str] | None,
    typer.Option(metavar="FEATURE=A,B,C", help="Fix a feature's bins. Each cut is a bin's top."),
]
NoRouting = Annotated[
    list[str] | None,
    typer.Option(metavar="FEATURE", help="A feature that must not choose the card."),
]
Pdo = Annotated[float | None, typer.Option(help="The points that double the odds [default: 20].")]
BaseScore = Annotated[float | None, typer.Option(help="The score at the base odds [default: 600].")]
BaseOdds = Annotated[
    float | None, typer.Option(help="Goods to one bad at the base score [default: 50].")
]


def parse_cuts(entries: Sequence[str]) -> dict[str, tuple[float, ...]]:
    """Parse the `--cuts` flags, each of which is `FEATURE=600,650,700`."""
    cuts: dict[str, tuple[float, ...]] = {}
    for entry in entries:
        name, _, listing = entry.rpartition("=")
        try:
            numbers = tuple(map(float, listing.split(",")))
        except ValueError:
            numbers = ()
        if not (name and numbers and all(map(math.isfinite, numbers))):
            raise DataError(f"--cuts takes a feature and numbers, such as age=25,40,60: {entry!r}")
        if name in cuts:
            raise DataError(f"--cuts names {name!r} twice; list all of its cuts in one flag")
        # This catches a thousands mark: income=1,500,3,000 would otherwise cut at 0, 1, 3 and 500.
        if any(low >= high for low, high in pairwise(numbers)):
            raise DataError(f"--cuts takes rising numbers with no thousands marks: {entry!r}")
        cuts[name] = numbers
    return cuts
