"""The audit log: a hash-chained record of every decision, in SQLite or PostgreSQL.

A record is written through `group_commit`, `writer` and `chain` into a `store`, which `locations`
opens. `verification`, `checkpoints` and `replay` check a log, and `retention` erases from it.
"""
