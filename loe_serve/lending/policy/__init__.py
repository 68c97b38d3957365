"""Reads the policy file, applies it to a model, edits a model's policy, and writes a starter."""
