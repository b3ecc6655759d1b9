"""Frames that are wrong, unfinished or oddly arranged."""

import struct

from pika import spec
from raw import BODY, HEADER, METHOD, Raw, closes_only_itself, dial, framed, method, publish_head
from stage import Stage, equal

QOS = method(spec.Basic.Qos())


def another_protocol_is_told_ours(stage: Stage) -> None:
    with dial(stage.url) as stranger:
        stranger.sendall(b"AMQP\x01\x01\x00\x0a")
        reply = stranger.makefile("rb").read(8)
    assert reply.startswith(b"AMQP") and len(reply) == 8, reply


def malformed_frames(stage: Stage) -> None:
    closes_only_itself(stage, QOS[:-1] + b"\0", 501)
    closes_only_itself(stage, framed(9, b""), 501)
    # A method with no arguments, and one that does not exist.
    closes_only_itself(stage, framed(METHOD, struct.pack(">HH", 60, 10)))
    closes_only_itself(stage, framed(METHOD, struct.pack(">HH", 60, 255)))
    # queue.declare, with a table that claims 4 GiB.
    closes_only_itself(stage, framed(METHOD, struct.pack(">HHH2sBI", 50, 10, 0, b"\x01q", 0, 0xFFFF_FFFF)))


def an_oversize_frame(stage: Stage) -> None:
    # Only its start is sent, since the broker must not wait for the rest.
    closes_only_itself(stage, struct.pack(">BHI", BODY, 1, 0x7FFF_FFFF) + bytes(100), 501)


def frames_out_of_place(stage: Stage) -> None:
    publish = method(spec.Basic.Publish(routing_key=stage.name()))
    for data, code in [
        (framed(BODY, b"m"), 505),
        (framed(HEADER, struct.pack(">HHQH", 60, 0, 1, 0)), 505),
        (publish + QOS, 505),
        (publish_head(stage.name(), 1) + QOS, 505),
        (method(spec.Basic.Qos(), channel=2), 504),
    ]:
        closes_only_itself(stage, data, code)


def a_disconnect_in_mid_body_stores_nothing(stage: Stage) -> None:
    raw, queue = Raw(stage.url), stage.queue()
    inbox = stage.consume(queue)
    with raw.socket:
        raw.send(publish_head(queue, 10) + framed(BODY, b"half"))
    stage.fill(queue, "m")
    stage.receives(inbox, "m")


def channels_interleave_their_contents(stage: Stage) -> None:
    raw, queues = Raw(stage.url), [stage.queue(), stage.queue()]
    equal(raw.call(method(spec.Channel.Open(), 2)).NAME, "Channel.OpenOk")
    frames = [publish_head(queues[0], 2), publish_head(queues[1], 2, channel=2), framed(BODY, b"a")]
    frames += [framed(spec.FRAME_HEARTBEAT, b"", 0), framed(BODY, b"c", 2), framed(BODY, b"b"), framed(BODY, b"d", 2)]
    with raw.socket:
        for byte in b"".join(frames):
            raw.send(bytes([byte]))
        stage.holds(queues[0], ["ab"])
        stage.holds(queues[1], ["cd"])
