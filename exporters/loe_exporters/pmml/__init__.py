"""Writes a rule set or a scorecard as a PMML 4.4 document."""
