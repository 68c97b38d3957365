"""Checks, edits and compares scorecards."""
