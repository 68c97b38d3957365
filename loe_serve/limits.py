"""The stated limits on tables, for files and DataFrames alike."""

MAX_COLUMNS = 2_000
MAX_CATEGORIES = 1_000
