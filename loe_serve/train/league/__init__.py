"""Learns a League of Experts.

A league has a few *experts*, each a simple model with an *anchor*: a point among the encoded rows.
The rows nearest to an anchor are that expert's *territory*, and it alone answers them. A
*surrogate* is a small tree that imitates this assignment, so that a person can read it.

Section and equation numbers are those of the paper that docs/reference/method.md names.
"""
