"""A model's record of the rows that training kept back to test on."""

from dataclasses import dataclass

from loe_serve.model.features import Feature, Kind
from loe_serve.model.row_keys import RowSketch


@dataclass(frozen=True)
class Stratum:
    """The rows with this label are held out if their draw is `below` a limit."""

    label: str
    below: float


@dataclass(frozen=True)
class HoldOut:
    """Which rows were held out: a random `share`, or all from `first_date` on in `date_column`.

    `rows` counts them. model.proto defines each field.
    """

    training_rows: int
    rows: int
    training_checksum: int
    checksum: int
    columns: tuple[Feature, ...]
    sketch: RowSketch
    share: float = 0.0
    seed: int = 0
    strata: tuple[Stratum, ...] = ()
    date_column: str = ""
    first_date: str = ""
    last_date: str = ""
    date_format: str = ""

    @property
    def text(self) -> str:
        """The hold-out in words, such as "1,800 rows, a random 30% (seed 0)"."""
        rows = f"{self.rows:,} row{'' if self.rows == 1 else 's'}"
        if self.date_column:
            return f"{rows} with {self.date_column} from {self.first_date} to {self.last_date}"
        return f"{rows}, a random {100 * self.share:.4g}% (seed {self.seed})"

    @property
    def needed(self) -> tuple[Feature, ...]:
        """The columns, besides the outcome, that tell which side a row was on."""
        dates = [Feature(self.date_column, Kind.CATEGORY)] if self.date_column else []
        return (*self.columns, *dates)
