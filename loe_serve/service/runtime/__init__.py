"""Turns requests into audited answers, whichever transport they arrived by."""
