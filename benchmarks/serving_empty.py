"""The floor: a threaded grpcio server, the cheapest kind, whose handler does nothing."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from loe_serve.service.grpc.server import OPTIONS, tune_process


def answer_nothing(request: bytes, context: grpc.ServicerContext) -> bytes:
    return b""


if __name__ == "__main__":
    tune_process()
    server = grpc.server(ThreadPoolExecutor(32), options=OPTIONS)
    methods: dict[str, "grpc.RpcMethodHandler[bytes, bytes]"] = {
        "Call": grpc.unary_unary_rpc_method_handler(answer_nothing)
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Empty", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
