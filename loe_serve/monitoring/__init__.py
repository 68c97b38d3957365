"""Drift and performance of served models, from the log and its archived models alone."""
