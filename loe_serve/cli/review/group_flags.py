"""The flags that name groups of applicants, declared once for every command that compares them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.errors import DataError

if TYPE_CHECKING:
    from loe_serve.evaluation.fairness.splitting import GroupSpec

GroupFlag = Annotated[
    list[str] | None, typer.Option("--group", help="A column to compare groups by. Repeatable.")
]
BandsFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--bands", help="Where a group column's bands start, as age=25,62; age=none for no bands."
    ),
]
ReferenceFlag = Annotated[
    list[str] | None,
    typer.Option("--reference", help="COLUMN=GROUP to compare with; by default the largest."),
]
MinImpactRatioFlag = Annotated[
    float | None,
    typer.Option(
        "--min-impact-ratio", help="Your limit on one group's approval rate over another's."
    ),
]


def group_specs(
    group: Sequence[str] | None, bands: Sequence[str] | None, reference: Sequence[str] | None
) -> "tuple[GroupSpec, ...]":
    """Turn the values of `--group`, `--bands` and `--reference` into a spec for each column."""
    from loe_serve.evaluation.fairness.splitting import GroupSpec

    columns = list(dict.fromkeys(group or ()))
    edges = _by_column("--bands", bands, columns)
    references = _by_column("--reference", reference, columns)
    return tuple(
        GroupSpec(name, _edges(edges[name]) if name in edges else None, references.get(name))
        for name in columns
    )


def _by_column(flag: str, settings: Sequence[str] | None, columns: list[str]) -> dict[str, str]:
    """Read settings of the form COLUMN=VALUE. Either part may itself hold an equals sign."""
    found: dict[str, str] = {}
    for setting in settings or ():
        named = [column for column in columns if setting.startswith(f"{column}=")]
        if not named:
            raise DataError(f"{flag} {setting!r} must start with a --group column and '='")
        column = max(named, key=len)
        if column in found:
            raise DataError(f"{flag} is given twice for {column!r}")
        found[column] = setting[len(column) + 1 :]
    return found


def _edges(text: str) -> tuple[float, ...]:
    if text == "none":
        return ()
    try:
        edges = tuple(map(float, text.split(",")))
    except ValueError:
        edges = (math.nan,)
    if not all(map(math.isfinite, edges)) or list(edges) != sorted(set(edges)):
        raise DataError(f"--bands takes rising numbers such as 25,62, or none; not {text!r}")
    return edges
