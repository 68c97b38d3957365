"""The rule search: simulated annealing over whole rule sets.

The search makes a small random change to a rule set, scores the result as the service would resolve
it, and keeps the change if the score rises, or by chance if it falls only a little. A fit tries
several hundred thousand changes, so the inner loop is compiled by numba and works on plain arrays.

Read the modules in this order:

- `refinement` runs the whole procedure.
- `grid` cuts each feature into a few cells, and `search_data` stores each cell's rows as bits.
- `state` holds a rule set as integers, and `candidates` converts rules to and from that form.
- `scoring` defines the score, `moves` proposes changes, and `annealing` accepts or rejects them.
- `guidance`, `monotone`, `soft_labels` and `centring` each add one improvement or constraint.
- `native` holds the compiler's settings.

They share these words:

bin
    A range of a feature's ordinary numbers. Bin `i` lies between *edge* `i` and edge `i + 1`.
listed cell
    A value that a clause names one by one: missing, a special code or a category.
slot
    The place of one rule in the arrays. A rule keeps its slot when its rank changes.
otherwise
    The last rule, which has no clauses and takes the remaining rows. It has no slot of its own.
oddity
    A part of a clause that a reader would question. See `scoring.oddities`.
tally
    The sums that describe a set of rows, such as the weight of each class. See `SearchData`.
match, decide
    A rule *matches* the rows for which all of its clauses hold. It *decides* those of them that no
    rule of better rank matches.
"""
