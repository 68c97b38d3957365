"""Learns a ranked rule set: extracts rules from a league, and refines them by a search."""
