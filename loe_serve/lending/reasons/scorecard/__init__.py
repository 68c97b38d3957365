"""A scorecard's reasons, and the exact search for its recourse.

The reasons are the characteristics on which an applicant lost the most points:

- `shortfalls` ranks the characteristics of the applicant's own card.
- `rerouting` finds the routing features whose change alone would be approved on another card.

Recourse uses the cells, boxes and moves that `rule_set` describes:

- `space` lists the boxes of applicants that each card scores.
- `fixes` works out, for each box, which changes are needed to enter it and what each change earns.
- `knapsack` chooses the fewest and shortest of those changes that earn enough points.

`search` offers both to the `Advisor`.
"""
