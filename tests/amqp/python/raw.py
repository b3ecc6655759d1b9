"""A socket that sends what no client would."""

import socket
import struct
from contextlib import suppress

import pika
from pika import frame, spec
from stage import PATIENCE_S, Stage, equal

METHOD, HEADER, BODY = spec.FRAME_METHOD, spec.FRAME_HEADER, spec.FRAME_BODY


def framed(kind: int, payload: bytes, channel: int = 1, end: int = spec.FRAME_END) -> bytes:
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + bytes([end])


def method(it: pika.amqp_object.Method, channel: int = 1) -> bytes:
    return frame.Method(channel, it).marshal()


def publish_head(queue: str, body_bytes: int, channel: int = 1) -> bytes:
    header = frame.Header(channel, body_bytes, pika.BasicProperties())
    return method(spec.Basic.Publish(routing_key=queue), channel) + header.marshal()


def dial(url: str) -> socket.socket:
    parameters = pika.URLParameters(url)
    return socket.create_connection((parameters.host, parameters.port), PATIENCE_S)


class Raw:
    """Logged in as guest, with channel 1 open."""

    def __init__(self, url: str) -> None:
        self.socket, self.input = dial(url), b""
        self.call(frame.ProtocolHeader().marshal())
        tune = self.call(method(spec.Connection.StartOk({}, "PLAIN", "\0guest\0guest"), 0))
        self.send(method(spec.Connection.TuneOk(tune.channel_max, tune.frame_max, 0), 0))
        equal(self.call(method(spec.Connection.Open("/"), 0)).NAME, "Connection.OpenOk")
        equal(self.call(method(spec.Channel.Open())).NAME, "Channel.OpenOk")

    def send(self, data: bytes) -> None:
        # The broker may hang up before it has read everything.
        with suppress(ConnectionError):
            self.socket.sendall(data)

    def call(self, data: bytes) -> pika.amqp_object.Method | None:
        """The next method, or None once the broker has hung up."""
        self.send(data)
        with suppress(ConnectionError):
            while True:
                length, found = frame.decode_frame(self.input) if self.input else (0, None)
                self.input = self.input[length:]
                if isinstance(found, frame.Method):
                    return found.method
                if not found:
                    if not (more := self.socket.recv(1 << 16)):
                        break
                    self.input += more
        return None


def closes_only_itself(stage: Stage, data: bytes, code: int | None = None) -> None:
    """Without a code, any will do, and so will hanging up."""
    raw = Raw(stage.url)
    with raw.socket:
        reply = raw.call(data)
        assert isinstance(reply, spec.Connection.Close) or (reply, code) == (None, None), f"{data[:40]}: {reply}"
        if code:
            equal(reply.reply_code, code)
        equal(raw.call(method(spec.Connection.CloseOk(), 0)), None)
    for neighbour in [stage, stage.another()]:
        neighbour.holds(neighbour.fill(neighbour.queue(), "m"), "m")
