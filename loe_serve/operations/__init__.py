"""Whole jobs on users' files, such as training or scoring, each with a typed result."""
