"""The Python client of the decision service."""
