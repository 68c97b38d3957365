"""Compares how a model treats groups of applicants. Start at assessment.py and docs/fairness.md."""
