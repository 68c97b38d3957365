"""The gRPC transport: it carries calls to the runtime, and answers back."""
