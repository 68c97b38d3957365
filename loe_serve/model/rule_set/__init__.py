"""Ranked rule sets: a rule, how rules are counted and ranked, and which rule fires."""
