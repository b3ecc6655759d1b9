"""Where Kerolox differs from RabbitMQ on purpose."""

import struct

from pika import spec
from raw import BODY, HEADER, METHOD, closes_only_itself, framed, method
from stage import LONG_MS, Stage, dead_letters_to, equal, x


def a_message_expires_wherever_it_stands(stage: Stage) -> None:
    dead = stage.queue()
    queue = stage.queue(dead_letters_to(dead))
    for body, expiration in zip("abcd", [None, str(LONG_MS), "100", None], strict=True):
        stage.publish("", queue, body, expiration=expiration)
    equal(stage.holds(dead, "c")[0].headers["x-first-death-reason"], "expired")
    stage.await_depth(queue, 3)
    stage.holds(queue, "abd")


def an_unknown_argument_is_refused(stage: Stage) -> None:
    name = stage.name()
    with stage.refused(406, "PRECONDITION_FAILED", "x-no-such-thing") as channel:
        channel.queue_declare(name, durable=True, arguments=x(no_such_thing=1))
    assert not stage.exists(queue=name)


def any_virtual_host_exists(stage: Stage) -> None:
    other = stage.another(virtual_host=stage.name())
    queue = other.bound("amq.direct", "k")
    other.publish("amq.direct", "k", "m")
    other.holds(queue, "m")


def a_table_nested_ten_thousand_deep(stage: Stage) -> None:
    table = struct.pack(">I", 0)
    for _ in range(10_000):
        table = struct.pack(">I3s", 3 + len(table), b"\x01kF") + table
    closes_only_itself(stage, framed(METHOD, struct.pack(">HHH2sB", 50, 10, 0, b"\x01q", 0) + table))
    # As a message's headers, which routing by them has to read.
    exchange = stage.exchange("headers")
    queue = stage.bound(exchange, "", x(match="all"))
    header = framed(HEADER, struct.pack(">HHQH", 60, 0, 1, spec.BasicProperties.FLAG_HEADERS) + table)
    closes_only_itself(stage, method(spec.Basic.Publish(exchange=exchange)) + header + framed(BODY, b"m"))
    stage.holds(queue, "")
