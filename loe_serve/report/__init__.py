"""Renders an evaluation as the validation report: an HTML page, and the same figures as JSON."""
