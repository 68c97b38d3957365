"""The search for models that rank about as well, and approve the groups more evenly."""
