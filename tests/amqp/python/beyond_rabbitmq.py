"""Where Kerolox differs from RabbitMQ on purpose."""

import socket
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


def the_next_active_consumer_starts_with_what_the_last_one_held(stage: Stage) -> None:
    queue, first = stage.queue(x(single_active_consumer=True)), stage.another()
    first.channel.basic_qos(prefetch_count=2)
    active, waiting = first.consume(queue), stage.consume(queue)
    stage.fill(queue, "abcd")
    first.receives(active, "ab")
    first.connection._impl._transport._sock.shutdown(socket.SHUT_RDWR)
    stage.receives(waiting, "abcd")


def a_promise_that_would_be_broken_is_refused(stage: Stage) -> None:
    for arguments in [x(dead_letter_strategy="at-least-once"), x(delivery_limit=3), x(topic="T", max_length_bytes=1)]:
        with stage.refused(406, "invalid arg") as channel:
            channel.queue_declare(stage.name(), durable=True, arguments=arguments)


def a_queue_that_goes_sends_its_dead_letters_first(stage: Stage) -> None:
    dead, other = stage.queue(), stage.another()
    queue = other.channel.queue_declare("", exclusive=True, arguments=dead_letters_to(dead)).method.queue
    other.fill(queue, "abc")
    other.channel.basic_nack([other.get(queue) for _ in "abc"][-1].tag, multiple=True, requeue=False)
    other.close()
    stage.holds(dead, "abc")


def a_zero_byte_in_a_routing_key_is_passed_on(stage: Stage) -> None:
    queue = stage.bound(exchange := stage.exchange("fanout"))
    stage.publish(exchange, "a\0b", "m")
    equal(stage.holds(queue, "m")[0].method.routing_key, "a\0b")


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
