"""`loe demo` and its synthetic data."""
