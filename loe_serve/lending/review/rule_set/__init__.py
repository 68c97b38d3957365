"""Checking, editing and comparing: the parts that are particular to rule sets."""
