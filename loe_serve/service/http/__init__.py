"""The HTTP transport: JSON over the same runtime as gRPC."""
