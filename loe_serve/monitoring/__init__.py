"""Compares the decisions in an audit log, and their outcomes, with the models' training data.

Start at `report.monitor_log`. The training counts come from the models that the log has archived.
"""
