"""The validation report: an evaluation as plain data, and its HTML."""
