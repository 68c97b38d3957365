"""Runs the service as one process, or as several that share a port."""
