"""Learns a League of Experts."""
