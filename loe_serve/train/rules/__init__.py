"""Learns a ranked rule set, starting from the rules of a league."""
