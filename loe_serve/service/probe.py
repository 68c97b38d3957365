"""A health check for containers.

`python -m loe_serve.service.probe HOST:PORT` exits with 0 if the server on that plaintext port is
ready, and with 1 otherwise.
"""

import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

_TIMEOUT_SECONDS = 3.0


def is_ready(address: str) -> bool:
    """Ask the gRPC health service at HOST:PORT. A server that does not answer is not ready."""
    with grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        check = channel.unary_unary(
            "/grpc.health.v1.Health/Check",
            HealthCheckRequest.SerializeToString,
            HealthCheckResponse.FromString,
        )
        try:
            answer = check(HealthCheckRequest(), timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError:
            return False
    return bool(answer.status == HealthCheckResponse.SERVING)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m loe_serve.service.probe HOST:PORT")
    sys.exit(0 if is_ready(sys.argv[1]) else f"{sys.argv[1]} is not ready")
