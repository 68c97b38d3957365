"""The limits on the size of a table. They apply to files and to DataFrames alike."""

MAX_COLUMNS = 2_000
MAX_CATEGORIES = 1_000
