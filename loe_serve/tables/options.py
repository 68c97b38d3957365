"""The options for reading a file. cli/table_command.py gives each of them a flag."""

from dataclasses import dataclass, fields

from loe_serve.errors import DataError


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, where its content alone does not say.

    Rows and columns count from 1, as in a spreadsheet. An invalid value raises a DataError.
    """

    encoding: str = "utf-8"
    """The text encoding of a CSV file."""
    delimiter: str | None = None
    """The separator between cells: one character, or "tab". By default it is detected."""
    decimal: str | None = None
    """The decimal mark, "." or ",". The other one then marks thousands."""
    header_row: int | None = None
    """The row that holds the column names. By default it is detected."""
    skip_row: tuple[str, ...] = ()
    """The numbers of the rows to leave out, as text."""
    sheet: str | None = None
    """The name of the sheet to read in a workbook."""
    text: tuple[str, ...] = ()
    """Columns to read as categories, in which cells such as NA and 007 stay as they are."""
    missing: tuple[str, ...] = ()
    """Further spellings of a missing value."""
    rename: tuple[str, ...] = ()
    """New names for columns, each written as POSITION=NAME."""
    no_header: bool = False
    """Whether the first row is data. The columns are then named column_1, column_2 and so on."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise DataError(
                f"--encoding {self.encoding!r} is unknown; try utf-8, cp1252 or utf-16"
            ) from None
        separator = self.separator
        if separator is not None and (
            len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'
        ):
            raise DataError(f"--delimiter takes one ASCII character or 'tab', not {separator!r}")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"--decimal takes '.' or ',', not {self.decimal!r}")
        if self.header_row is not None and self.header_row < 1:
            raise DataError(f"--header-row counts from 1, so it cannot be {self.header_row}")
        if self.no_header and self.header_row is not None:
            raise DataError("--no-header and --header-row contradict each other; give only one")
        for row in self.skip_row:
            if not _is_position(row):
                raise DataError(f"--skip-row takes a row number counted from 1, not {row!r}")
        for entry in self.rename:
            position, _, name = entry.partition("=")
            if not _is_position(position) or not name.strip():
                raise DataError(f"--rename takes POSITION=NAME, such as 3=income, not {entry!r}")

    @property
    def given(self) -> dict[str, object]:
        """The options that differ from their defaults, by name."""
        changed = (own.name for own in fields(self) if getattr(self, own.name) != own.default)
        return {name: getattr(self, name) for name in changed}

    @property
    def separator(self) -> str | None:
        """The delimiter as the character itself."""
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter

    @property
    def skipped_rows(self) -> frozenset[int]:
        """The rows of `skip_row`, as numbers."""
        return frozenset(map(int, self.skip_row))

    @property
    def new_names(self) -> dict[int, str]:
        """The names that `rename` gives, by the column's position."""
        entries = (entry.partition("=") for entry in self.rename)
        return {int(position): name.strip() for position, _, name in entries}


def _is_position(text: str) -> bool:
    """Whether the text is a whole number from 1 up, small enough for a 64-bit integer."""
    return text.isdecimal() and len(text) < 16 and int(text) >= 1
