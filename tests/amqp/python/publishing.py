"""Contents, confirms, returns and transactions."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import UnroutableError
from stage import LONG_MS, QUIET_S, Message, Pipeline, Stage, equal, raises


def every_property_comes_back(stage: Stage) -> None:
    table = {
        "text": "héllo\x01\x02",
        "empty": "",
        "bytes": b"\x00\xff",
        "yes": True,
        "int": -7,
        "long": 1 << 40,
        "decimal": Decimal("3.14"),
        "time": datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC),
        "void": None,
        "array": [1, "two", [3], {"four": 4}],
        "table": {"nested": {"deeper": False}},
        # RocketMQ gives these names a meaning.
        "TAGS": "t",
        "DELAY": "18",
        "TRAN_MSG": "true",
    }
    everything = pika.BasicProperties(
        content_type="text/plain",
        content_encoding="utf-8",
        headers=table,
        delivery_mode=2,
        priority=7,
        correlation_id="correlation",
        reply_to="replies",
        expiration=str(LONG_MS),
        message_id="id",
        timestamp=1_600_000_000,
        type="kind",
        user_id=pika.URLParameters(stage.url).credentials.username,
        app_id="app",
        cluster_id="cluster",
    )
    queue = stage.queue()
    for sent in [everything, pika.BasicProperties(), pika.BasicProperties(delivery_mode=1, headers={})]:
        stage.channel.basic_publish("", queue, "m", sent)
        equal(vars(stage.holds(queue, "m")[0].properties), vars(sent))


def bodies_of_no_frame_and_of_many(stage: Stage) -> None:
    narrow, exchange = stage.another(frame_max=8192), stage.exchange("fanout")
    queues = [stage.bound(exchange) for _ in range(3)]
    bodies = [random.randbytes(size) for size in [0, 1, 8184, 8185, 131_064, 131_065, 0, 1_000_000]]
    for sender in [stage, narrow]:
        for body in bodies:
            sender.publish(exchange, "", body)
    for receiver, queue in zip([stage, narrow], queues, strict=False):
        assert [it.body for it in receiver.take(queue, 2 * len(bodies))] == 2 * bodies
    inbox = narrow.consume(queues[2], auto_ack=True)
    narrow.until("all have come", lambda: len(inbox) == 2 * len(bodies))
    assert [it.body for it in inbox] == 2 * bodies


def each_publish_is_confirmed_once(stage: Stage) -> None:
    queues, count, confirmed = [stage.queue() for _ in range(4)] + [stage.name()], 500, []
    pipeline = Pipeline(stage, confirmed.append)
    for number in range(count):
        pipeline.publish("", queues[number % 5], str(number))
    stage.until("all are confirmed", lambda: not pipeline.pending)
    equal(sorted(map(int, confirmed)), list(range(count)))
    equal([stage.depth(it) for it in queues[:4]], [count // 5] * 4)
    stage.receives(stage.consume(queues[0], auto_ack=True), [str(it) for it in range(0, count, 5)])


def a_return_comes_before_its_confirm(stage: Stage) -> None:
    exchange = stage.exchange("direct")
    queue = stage.bound(exchange, "bound")
    stage.channel.basic_publish(exchange, "bound", "m", mandatory=True)
    stage.channel.basic_publish(exchange, "unbound", "dropped")
    with raises(UnroutableError):
        stage.channel.basic_publish(exchange, "unbound", "returned", mandatory=True)
    stage.holds(queue, "m")


def a_return_has_the_whole_message(stage: Stage) -> None:
    channel, key, body, returned = stage.connection.channel(), stage.name(), random.randbytes(200_000), []
    channel.add_on_return_callback(lambda _, *parts: returned.append(Message(*parts)))
    channel.basic_publish("", key, body, pika.BasicProperties(headers={"a": 1}), mandatory=True)
    stage.until("it is back", lambda: returned)
    [message] = returned
    equal(vars(message.method), {"reply_code": 312, "reply_text": "NO_ROUTE", "exchange": "", "routing_key": key})
    equal((message.headers, message.body), ({"a": 1}, body))


def closing_keeps_unconfirmed_publishes(stage: Stage) -> None:
    queue, other, bodies = stage.queue(), stage.another(), [str(it) for it in range(100)]
    channel = other.connection.channel()
    for body in bodies:
        channel.basic_publish("", queue, body)
    other.close()
    stage.receives(stage.consume(queue, auto_ack=True), bodies)


def _transactional(stage: Stage) -> BlockingChannel:
    channel = stage.connection.channel()
    channel.tx_select()
    return channel


def tx_publishes_wait_for_the_commit(stage: Stage) -> None:
    channel, queues = _transactional(stage), [stage.queue() for _ in range(3)]
    channel.tx_commit()
    for bodies, end in [("ab", channel.tx_rollback), ("cd", channel.tx_commit), ("e", channel.close)]:
        before = [stage.depth(it) for it in queues]
        for queue in queues:
            for body in bodies:
                channel.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2))
        stage.connection.sleep(QUIET_S)
        equal([stage.depth(it) for it in queues], before)
        end()
    for queue in queues:
        stage.holds(queue, "cd")


def tx_acks_wait_for_the_commit(stage: Stage) -> None:
    channel, source, target = _transactional(stage), stage.fill(stage.queue(), "abc"), stage.queue()
    a, b, c = (channel.basic_get(source)[0].delivery_tag for _ in range(3))
    channel.basic_ack(b, multiple=True)
    channel.basic_publish("", target, "x")
    channel.tx_rollback()
    # A rollback leaves them held, so they can be acknowledged again.
    equal(stage.depth(source), 0)
    channel.basic_ack(a)
    channel.basic_publish("", target, "y")
    channel.tx_commit()
    channel.basic_ack(c)
    channel.close()
    stage.await_depth(source, 2)
    stage.holds(source, "bc")
    stage.holds(target, "y")


def tx_rejects_wait_for_the_commit(stage: Stage) -> None:
    channel, queue = _transactional(stage), stage.fill(stage.queue(), "ab")
    a, b = (channel.basic_get(queue)[0].delivery_tag for _ in range(2))
    channel.basic_reject(a, requeue=False)
    channel.basic_nack(b)
    stage.connection.sleep(QUIET_S)
    equal(stage.depth(queue), 0)
    channel.tx_commit()
    stage.await_depth(queue, 1)
    channel.close()
    stage.holds(queue, "b")


def tx_returns_what_has_no_route(stage: Stage) -> None:
    channel, returned = _transactional(stage), []
    channel.add_on_return_callback(lambda *parts: returned.append(parts[-1]))
    channel.basic_publish("", stage.name(), "m", mandatory=True)
    channel.tx_commit()
    stage.until("it is back", lambda: returned == [b"m"])


def heartbeats_keep_an_idle_connection(stage: Stage) -> None:
    idle = stage.another(heartbeat=3)
    checker = idle.connection._impl._heartbeat_checker
    before = checker.bytes_received_on_connection
    idle.until("heartbeats come", lambda: checker.bytes_received_on_connection > before)
    idle.connection.sleep(8)
    idle.holds(idle.fill(idle.queue(), "m"), "m")


def a_silent_client_loses_what_it_held(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "m")
    # A blocking connection sends heartbeats only while it is being called.
    stage.another(heartbeat=3).get(queue)
    assert stage.holds(queue, "m")[0].method.redelivered
