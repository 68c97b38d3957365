"""The limits on the size and the values of a table. They apply to files and to DataFrames alike."""

MAX_COLUMNS = 2_000
MAX_CATEGORIES = 1_000
MAX_TARGET = 1e100
"""With larger targets, a sum of squared errors could overflow float64."""
# Beyond these, sums of products of weights could overflow float64 or round to zero.
MIN_WEIGHT, MAX_WEIGHT = 1e-50, 1e50
