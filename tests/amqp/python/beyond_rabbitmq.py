"""Where Kerolox differs from RabbitMQ on purpose."""

import socket
import struct

from pika import frame, spec
from pika.exceptions import NackError
from raw import BODY, HEADER, METHOD, Raw, closes_only_itself, framed, method
from stage import LONG_MS, Stage, dead_letters_to, equal, raises, x

RACES = 20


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


def a_deletion_if_empty_takes_no_confirmed_message(stage: Stage) -> None:
    publisher, deleter = Raw(stage.url), Raw(stage.url)
    publisher.call(method(spec.Confirm.Select()))
    for _ in range(RACES):
        queue = stage.queue()
        deleter.send(method(spec.Queue.Delete(queue=queue, if_empty=True)))
        header = frame.Header(1, 0, spec.BasicProperties()).marshal()
        answer = publisher.call(method(spec.Basic.Publish(routing_key=queue, mandatory=True)) + header)
        if isinstance(answer, spec.Basic.Return):
            equal(publisher.call(b"").NAME, "Basic.Ack")
        if isinstance(deleter.call(b""), spec.Queue.DeleteOk):
            assert not isinstance(answer, spec.Basic.Ack), "a message was confirmed, and deleted with its queue"
        else:
            equal((answer.NAME, stage.depth(queue)), ("Basic.Ack", 1))
            deleter.call(method(spec.Channel.CloseOk()) + method(spec.Channel.Open()))


def a_deletion_if_unused_takes_no_consumer(stage: Stage) -> None:
    for _ in range(RACES):
        queue, consumer, deleter = stage.queue(), Raw(stage.url), Raw(stage.url)
        with consumer.socket, deleter.socket:
            deleter.send(method(spec.Queue.Delete(queue=queue, if_unused=True)))
            is_consuming = isinstance(consumer.call(method(spec.Basic.Consume(queue=queue))), spec.Basic.ConsumeOk)
            equal(isinstance(deleter.call(b""), spec.Queue.DeleteOk), not is_consuming)


def a_queue_that_goes_sends_what_it_has_refused_first(stage: Stage) -> None:
    exchange = stage.exchange("fanout")
    dead = [stage.bound(exchange) for _ in range(16)]
    queue = stage.queue(x(dead_letter_exchange=exchange, max_length=0, overflow="reject-publish-dlx"))
    # Each copy of so long a message has a write to itself, so together they outlast the deletion's.
    with raises(NackError):
        stage.publish("", queue, bytes(1 << 20))
    stage.channel.queue_delete(queue)
    equal([stage.depth(it) for it in dead], [1] * len(dead))
