"""Turns requests into audited answers, whichever transport they arrived by.

Start at lifecycle.py, which builds the parts. A call then passes through handler.py (identity and
metrics), decider.py (limits, retries and the audit log) and answers.py (the model).
"""
