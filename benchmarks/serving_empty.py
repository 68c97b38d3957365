"""A grpcio server whose handler does nothing, to show the least that a call can cost in Python.

It uses threads, because that is grpcio's cheapest kind of server.
"""

from concurrent.futures import ThreadPoolExecutor

import grpc

from loe_serve.service.grpc.server import server_options
from loe_serve.service.processes.tuning import tune_process


def answer_nothing(request: bytes, context: grpc.ServicerContext) -> bytes:
    return b""


if __name__ == "__main__":
    tune_process()
    server = grpc.server(ThreadPoolExecutor(32), options=server_options())
    methods: dict[str, "grpc.RpcMethodHandler[bytes, bytes]"] = {
        "Call": grpc.unary_unary_rpc_method_handler(answer_nothing)
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Empty", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
