"""Chooses the options of the client's gRPC channel."""

import ipaddress
import re

_SCHEME = re.compile(r"dns:(//[^/]*/)?|ipv[46]:/*")


def channel_options(address: str) -> list[tuple[str, int | str]]:
    """The options of a channel to `address`, which is HOST:PORT or another gRPC target."""
    options: list[tuple[str, int | str]] = [
        # Without this, all clients in a process would share a connection, and so reach one worker.
        ("grpc.use_local_subchannel_pool", 1),
        # The server limits an answer before it records the decisions. A limit here would refuse
        # an answer after that.
        ("grpc.max_receive_message_length", -1),
        # By default, gRPC sends every call to the first address that connects.
        ("grpc.lb_policy_name", "round_robin"),
    ]
    scheme = _SCHEME.match(address)
    if all(map(_is_loopback, address[scheme.end() if scheme else 0 :].split(","))):
        # gRPC follows https_proxy even for this machine, which the proxy cannot reach.
        options.append(("grpc.enable_http_proxy", 0))
    return options


def _is_loopback(host_and_port: str) -> bool:
    host = re.sub(r":\d+$", "", host_and_port).strip("[]")
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return ip.is_loopback or ip.is_unspecified  # a server on all interfaces announces 0.0.0.0
