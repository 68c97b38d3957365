"""Compares how a model treats groups. Start at assessment.py and docs/validate/fairness.md."""
