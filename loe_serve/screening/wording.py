"""The sentences in which the commands and the starter policy give the findings of screening."""

from collections.abc import Iterable, Iterator

from loe_serve.model.values import number_text
from loe_serve.screening.findings import Screening
from loe_serve.screening.leaks import LeakSign
from loe_serve.screening.rare import RARE_ROWS

_LEAK_SIGNS = {
    LeakSign.PRESENCE: "whether it is filled in gives the outcome away",
    LeakSign.ALL_VALUES: "it alone predicts the outcome almost perfectly",
    LeakSign.SOME_VALUES: "many rows have values that go with only one outcome",
}


def column_warnings(screening: Screening) -> Iterator[str]:
    """A sentence for each leak, and for each column with many rare categories."""
    for column in screening.columns:
        name = repr(column.name)
        if column.leak:
            yield (
                f"column {name} may leak the outcome: {_LEAK_SIGNS[column.leak]}; if it is not "
                f"known when the decision is made, train with --ignore {name}"
            )
        if rare := column.rare:
            yield (
                f"column {name} has categories too rare to learn from one by one: {rare.count:,} "
                f"of {rare.of_categories:,} have fewer than {RARE_ROWS} rows, and they hold "
                f"{rare.row_share:.0%} of its values; group them, or train with --ignore {name}"
            )


def codes_text(codes: Iterable[float], separator: str) -> str:
    """Some special codes as a list."""
    return separator.join(map(number_text, codes))
