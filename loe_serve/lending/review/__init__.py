"""Checks a model, edits it, and compares it with another.

The entry points are `checks.check`, `edits.edit_model` and `comparison.compare_models`. Each works
in memory and returns typed results. The code for each kind of model is in `rule_set/` and
`scorecard/`.
"""
