"""Finds what a modeller should know about a table's columns before training. See `screen.py`."""
