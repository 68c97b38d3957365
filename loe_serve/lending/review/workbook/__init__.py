"""A model's cards or rules as an xlsx workbook, which a committee can edit and hand back.

`cards`, `rules`, `conditions` and `summary` each both write and read their part of the workbook.
`drawing` and `cells` know the file format, and nothing of models.
"""

from loe_serve.lending.review.workbook.book import read_workbook, to_workbook

__all__ = ["read_workbook", "to_workbook"]
