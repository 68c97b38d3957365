"""Approvals: signatures on a model's digest, the files that hold them, and who is trusted."""
