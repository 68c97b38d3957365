"""The audit log: its records, their hash chains, their stores, verification and replay."""
