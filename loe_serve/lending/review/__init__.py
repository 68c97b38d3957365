"""Reviewing a model: checking it, editing it, and comparing it with another."""
