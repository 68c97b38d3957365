"""Audited decisions: a decider that knows no transport, its gRPC server, and a client."""
