"""Reads users' files into typed columns, and writes results as CSV.

Start at `training.py` for reading a whole file, or at `scoring.py` for streaming one. Import from
the submodules: this package imports none of them, so that pyarrow is loaded only when needed.
"""
