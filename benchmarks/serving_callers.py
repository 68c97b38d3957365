"""The least of gRPC and of HTTP/1.1 that a caller needs, without any input or output.

The callers share the cores with the server, so they must be far cheaper than it. grpcio's client
costs about as much as the server, and h2load can send only one body, over and over.
"""

import re
import struct
from typing import Protocol

_MESSAGE_PREFIX = struct.Struct(">BI")
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
_END_STREAM = _ACK = 1
_END_HEADERS = _INITIAL_WINDOW_SETTING = 4
_FRAME_HEADER_BYTES, _LARGEST_FRAME, _DEFAULT_WINDOW, _OUR_WINDOW = 9, 16_384, 65_535, 2**30
# HPACK's codes for the method POST and the scheme http, and for the first header that is learned.
_POST_BY_HTTP, _FIRST_LEARNED = b"\x83\x86", 0x80 + 62
_CONTENT_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


class Caller(Protocol):
    """One connection, which makes one call at a time."""

    unsent: bytearray

    def call(self, body: bytes) -> None:
        """Add a request to `unsent`."""

    def receive(self, data: bytes) -> bytes | None:
        """Take bytes from the server. Return the answer's body once it is whole."""


def framed(message: bytes) -> bytes:
    """Put gRPC's prefix before a message."""
    return _MESSAGE_PREFIX.pack(0, len(message)) + message


def unframed(body: bytes) -> list[bytes]:
    """Split the body of a gRPC answer into its messages. An error has none."""
    messages, at = [], 0
    while at < len(body):
        start = at + _MESSAGE_PREFIX.size
        at = start + _MESSAGE_PREFIX.unpack_from(body, at)[1]
        messages.append(body[start:at])
    return messages


class JsonCaller:
    """Posts JSON over HTTP/1.1, on a connection that is kept open."""

    def __init__(self, address: str, path: str) -> None:
        self.unsent = bytearray()
        self._received = b""
        lines = f"POST {path} HTTP/1.1", f"host: {address}", "content-type: application/json"
        self._head = "\r\n".join(lines).encode()

    def call(self, body: bytes) -> None:
        self.unsent += b"%b\r\ncontent-length: %d\r\n\r\n%b" % (self._head, len(body), body)

    def receive(self, data: bytes) -> bytes | None:
        self._received += data
        head, has_head, body = self._received.partition(b"\r\n\r\n")
        if not has_head:
            return None
        length = _CONTENT_LENGTH.search(head)
        if not length or not head.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"a call failed: {self._received!r}")
        if len(body) < int(length[1]):
            return None
        self._received = b""
        return body


class GrpcCaller:
    """Calls one gRPC method over HTTP/2, within the server's flow control."""

    def __init__(self, address: str, path: str) -> None:
        self.unsent = bytearray(_PREFACE)
        self._add_frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SETTING, _OUR_WINDOW))
        self._add_frame(_WINDOW_UPDATE, 0, 0, _OUR_WINDOW.to_bytes(4))
        headers = {":path": path, ":authority": address}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        # The first call teaches the server the headers, and later ones refer to them by number.
        self._first_headers = b"".join(
            b"\x40%c%b%c%b" % (len(name), name.encode(), len(value), value.encode())
            for name, value in headers.items()
        )
        self._later_headers = bytes(range(_FIRST_LEARNED, _FIRST_LEARNED + len(headers)))[::-1]
        self._stream = -1
        self._connection_window = self._initial_window = self._stream_window = _DEFAULT_WINDOW
        self._body = memoryview(b"")
        self._received = b""
        self._answer: list[bytes] = []

    def call(self, body: bytes) -> None:
        self._stream += 2
        headers = self._first_headers if self._stream == 1 else self._later_headers
        self._add_frame(_HEADERS, _END_HEADERS, self._stream, _POST_BY_HTTP + headers)
        self._body, self._stream_window, self._answer = memoryview(body), self._initial_window, []
        self._send_body()

    def receive(self, data: bytes) -> bytes | None:
        data, at, has_ended = self._received + data, 0, False
        while (start := at + _FRAME_HEADER_BYTES) <= len(data):
            end = start + int.from_bytes(data[at : at + 3])
            if end > len(data):
                break
            kind, flags, stream = data[at + 3], data[at + 4], int.from_bytes(data[at + 5 : start])
            if stream == 0:
                self._control(kind, flags, data[start:end])
            elif stream == self._stream:
                if kind == _DATA:
                    self._answer.append(data[start:end])
                elif kind == _WINDOW_UPDATE:
                    self._stream_window += int.from_bytes(data[start:end])
                has_ended |= kind == _RESET or (kind == _HEADERS and bool(flags & _END_STREAM))
            at = end
        self._received = data[at:]
        self._send_body()
        return b"".join(self._answer) if has_ended else None

    def _control(self, kind: int, flags: int, content: bytes) -> None:
        """Act on a frame that concerns the whole connection."""
        if kind == _WINDOW_UPDATE:
            self._connection_window += int.from_bytes(content)
        elif kind == _PING and not flags & _ACK:
            self._add_frame(_PING, _ACK, 0, content)
        elif kind == _SETTINGS and not flags & _ACK:
            settings = dict(struct.iter_unpack(">HI", content))
            window = settings.get(_INITIAL_WINDOW_SETTING, self._initial_window)
            self._stream_window += window - self._initial_window
            self._initial_window = window
            self._add_frame(_SETTINGS, _ACK, 0, b"")

    def _send_body(self) -> None:
        while (size := min(len(self._body), self._connection_window, self._stream_window)) > 0:
            size = min(size, _LARGEST_FRAME)
            part, self._body = self._body[:size], self._body[size:]
            self._connection_window -= size
            self._stream_window -= size
            self._add_frame(_DATA, 0 if self._body else _END_STREAM, self._stream, part)

    def _add_frame(self, kind: int, flags: int, stream: int, content: bytes | memoryview) -> None:
        self.unsent += struct.pack(">IBI", len(content) << 8 | kind, flags, stream)
        self.unsent += content
