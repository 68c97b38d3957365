"""The `loe audit` commands."""
