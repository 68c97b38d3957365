"""Leagues of experts: the distance to each expert's anchor, and the experts themselves."""
