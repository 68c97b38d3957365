"""The reasons for an action, and the changes that would get an applicant approved.

`advisor` is the entry point. It asks the search for the model's kind (in `rule_set/` or
`scorecard/`) which features stand in the way of approval, and `wording` turns those into the
lender's sentences. Both searches use `boxes` and `moves`. `weighing` orders a rule set's reasons by
what the training rows show of each feature, which the policy stores. `derived/` finds recourse when
a changeable input feeds a derived feature.
"""
