"""A smooth additive model of the risk, which scorecards and rule sets both learn from.

`preparation.py` turns a sample into a `table.py` of `prebins.py`, and `teacher.py` fits the model.
"""
