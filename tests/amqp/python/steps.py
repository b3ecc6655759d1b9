"""The client's part in tests that kill, starve or configure the broker.

Arguments: a URL, the name of a step, and that step's own. Names are fixed, so that a later step finds them.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, islice

import pika
from pika import spec
from pika.exceptions import AMQPConnectionError
from raw import BODY, Raw, framed, method, publish_head
from stage import PATIENCE_S, Pipeline, Stage, dead_letters_to, equal, raises, texts, x

# The other steps start sooner without it.
lazy from kafka import KafkaConsumer, KafkaProducer

TARGETS = ["first", "second", "third"]
MOVERS = 4


def _say(line: object) -> None:
    # In one write, since threads share the output.
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def _stay_until_disconnected(stage: Stage) -> None:
    _say("ready")
    with suppress(AMQPConnectionError):
        stage.connection.sleep(10 * PATIENCE_S)


def _labels_before_the_end(stage: Stage, queue: str) -> list[str]:
    inbox = stage.consume(queue, auto_ack=True)
    stage.until("the end comes", lambda: any(it.body == b"end" for it in inbox))
    labels = [it.strip() for it in texts(inbox)]
    return labels[: labels.index("end")]


def round_trip(stage: Stage) -> None:
    stage.holds(stage.fill(stage.queue(), "m"), "m")


def declare_targets(stage: Stage) -> None:
    stage.channel.exchange_declare("targets", "fanout", durable=True)
    for queue in TARGETS:
        stage.channel.queue_bind(stage.queue(name=queue), "targets")


def flood(stage: Stage, first: str) -> None:
    """Publishes rising numbers to the targets until the broker goes, and prints each that is confirmed."""
    pipeline = Pipeline(stage, _say)
    with suppress(AMQPConnectionError):
        for number in count(int(first)):
            pipeline.publish("targets", "", str(number), padding_bytes=500)
            stage.until("there is room", lambda: len(pipeline.pending) < 100)


def drain(stage: Stage, *queues: str) -> None:
    """Prints a line of labels for each queue."""
    for queue in queues:
        _say(" ".join(_labels_before_the_end(stage, stage.fill(queue, ["end"]))))


def seed_source(stage: Stage) -> None:
    stage.fill(stage.queue(name="source"), [str(it) for it in range(MOVERS)])


def move(stage: Stage) -> None:
    """Each transaction takes n from the source, gives it to the targets, and puts n + MOVERS in the source.

    Prints each n that is committed. Several connections do it, so that a kill is likely to meet a commit.
    """

    def keep_moving(_: int) -> None:
        with suppress(AMQPConnectionError):
            channel, persistent = stage.another().connection.channel(), pika.BasicProperties(delivery_mode=2)
            channel.tx_select()
            channel.basic_qos(prefetch_count=1)
            for delivery, _, body in channel.consume("source"):
                for queue in TARGETS:
                    channel.basic_publish("", queue, body, persistent)
                channel.basic_ack(delivery.delivery_tag)
                channel.basic_publish("", "source", str(int(body) + MOVERS), persistent)
                channel.tx_commit()
                _say(int(body))

    with ThreadPoolExecutor(MOVERS) as threads:
        list(threads.map(keep_moving, range(MOVERS)))


def before_a_restart(stage: Stage) -> None:
    channel = stage.channel
    for exchange in ["outer", "inner", "deleted"]:
        channel.exchange_declare(exchange, "topic", durable=True)
    channel.exchange_bind("inner", "outer", "a.#")
    stage.queue(x(max_length=2), "bounded")
    for key in ["*.kept", "*.unbound"]:
        channel.queue_bind("bounded", "inner", key)
    channel.queue_unbind("bounded", "inner", "*.unbound")
    channel.exchange_delete("deleted")
    channel.queue_delete(stage.fill(stage.queue(name="deleted"), "m"))
    channel.queue_purge(stage.fill(stage.queue(name="purged"), "m"))
    channel.queue_declare("transient")
    channel.queue_declare("exclusive", durable=True, exclusive=True)
    elsewhere = stage.another(virtual_host="other")
    elsewhere.fill(elsewhere.queue(name="work"), "z")

    stage.queue(x(max_priority=9), "ranked")
    for priority in [1, 9]:
        stage.publish("", "ranked", str(priority), priority=priority, headers={"own": [priority]})
    stage.fill(stage.queue(name="work"), "abcde")
    a, _, c, _ = (stage.get("work").tag for _ in range(4))
    channel.basic_ack(a)
    channel.basic_ack(c)
    stage.queue(dead_letters_to(stage.queue(name="due")), "delay")
    stage.publish("", "delay", "m", expiration="3000")
    _stay_until_disconnected(stage)


def after_a_restart(stage: Stage, ending: str) -> None:
    stage.fill("work", "f")
    work = [stage.get("work")]
    while work[-1].body != b"f":
        work.append(stage.get("work"))
    # Only a clean stop is sure to have recorded the latest acknowledgements.
    work = [it for it in work if ending == "clean" or it.body not in b"ac"]
    equal(texts(work), list("bdef"))
    equal([work[it].method.redelivered for it in [0, 1, 3]], [True, True, False])
    equal([it.headers for it in stage.holds("ranked", "91")], [{"own": [9]}, {"own": [1]}])
    equal(stage.get("due").headers["x-first-death-queue"], "delay")
    stage.holds("purged", "")
    stage.another(virtual_host="other").holds("work", "z")

    equal([it for it in ["deleted", "transient", "exclusive"] if stage.exists(queue=it)], [])
    assert not stage.exists(exchange="deleted")
    for body, key in zip("1234", ["a.kept", "a.kept", "a.kept", "a.unbound"], strict=True):
        stage.publish("outer", key, body)
    stage.holds(stage.queue(x(max_length=2), "bounded"), "23")


def hold(stage: Stage) -> None:
    for queue in TARGETS[:2]:
        stage.get(stage.fill(stage.queue(name=queue), "12"))
    _stay_until_disconnected(stage)


def find_what_was_held(stage: Stage, queue: str) -> None:
    stage.await_depth(queue, 2)
    stage.holds(queue, "12")


def fill_the_disk(stage: Stage) -> None:
    """Prints `blocked`, and then waits for room."""
    queue, publisher, events, confirmed = stage.queue(), stage.another(), [], []
    publisher.connection.add_on_connection_blocked_callback(lambda *_: events.append("blocked"))
    publisher.connection.add_on_connection_unblocked_callback(lambda *_: events.append("unblocked"))
    pipeline = Pipeline(publisher, confirmed.append)
    while not events:
        assert pipeline.sent < 2_000, "the disk never fills"
        pipeline.publish("", queue, str(pipeline.sent), padding_bytes=64 << 10)
        publisher.until("there is room", lambda: events or len(pipeline.pending) < 8)
    equal(events[0], "blocked")
    # A connection that does not publish goes on.
    equal(int(stage.get(queue).body), 0)
    stage.reopen()
    _say("blocked")
    publisher.until("it is unblocked", lambda: events[-1] == "unblocked" and not pipeline.pending)
    publisher.fill(queue, ["end"])
    equal(set(confirmed) - set(_labels_before_the_end(stage, queue)), set())


def pass_more_than_the_disk_holds(stage: Stage) -> None:
    """All of it goes through one queue, behind a message that is never acknowledged."""
    queue = stage.fill(stage.queue(), "a")
    stage.get(queue)
    for _ in range(100):
        stage.publish("", queue, bytes(1 << 20))
        stage.get(queue, auto_ack=True)
    stage.reopen()
    stage.holds(queue, "a")


def strangers_are_refused(stage: Stage) -> None:
    for user, password in [("guest", "guest"), ("root", "a guess"), ("nobody", "secret")]:
        with raises(AMQPConnectionError, "(403) 'ACCESS_REFUSED"):
            stage.another(credentials=pika.PlainCredentials(user, password))


def rights_are_those_of_topics(root: Stage) -> None:
    """Alice may publish to `outbox` and `events`, and subscribe to `inbox` and `news`."""
    alice = root.another(credentials=pika.PlainCredentials("alice", "theirs"))
    for queue in ["outbox", "inbox"]:
        alice.queue(name=queue)
    for exchange in ["events", "news"]:
        alice.channel.exchange_declare(exchange, "fanout")
    root.channel.queue_bind(root.queue(name="private"), "events")
    alice.fill("outbox", "a")
    alice.publish("events", "", "b", user_id="alice")
    root.fill("inbox", "c")
    alice.receives(alice.consume("inbox", auto_ack=True), "c")
    for attempt in [
        lambda it: it.basic_publish("", "inbox", "m"),
        lambda it: it.basic_publish("", "private", "m"),
        lambda it: it.basic_publish("news", "", "m"),
        lambda it: it.basic_get("outbox"),
        lambda it: alice.consume("outbox", it),
        lambda it: it.queue_declare("new", durable=True),
        lambda it: it.exchange_declare("new"),
        lambda it: it.queue_purge("private"),
        lambda it: it.queue_delete("private"),
        # A binding would let her publish to it.
        lambda it: it.queue_bind("inbox", "news"),
        # The bridge is no way around a topic's own rights.
        lambda it: it.queue_declare("news", durable=True, arguments=x(topic="Secrets")),
        lambda it: it.exchange_declare("outbox", arguments=x(topic="Secrets")),
    ]:
        with alice.refused(403, "ACCESS_REFUSED") as channel:
            attempt(channel)
    root.holds("outbox", "a")
    root.holds("private", "b")


def bridge(stage: Stage, kafka: str) -> None:
    """The topic `Orders` has one queue, and a message from RocketMQ's side in it."""
    producer = KafkaProducer(bootstrap_servers=kafka)
    producer.send("Orders", b"from kafka", headers=[("TAGS", b"paid"), ("colour", b"green")]).get(PATIENCE_S)
    producer.close()
    early = stage.consume(stage.queue(x(topic="Orders"), "shipping"))
    stage.receives(early, ["from rocketmq", "from kafka"])

    exchange = stage.exchange("direct", durable=True, arguments=x(topic="Orders"))
    bound = stage.bound(exchange, "shipped")
    stage.publish(exchange, "shipped", "from amqp", headers={"colour": "blue"})
    stage.holds(bound, ["from amqp"])
    bodies = ["from rocketmq", "from kafka", "from amqp"]
    stage.receives(early, bodies)
    stage.channel.basic_ack(early[-1].tag, multiple=True)
    late = stage.holds(stage.queue(x(topic="Orders", group="billing")), bodies)
    for messages in [early, late]:
        found = [(it.method.routing_key, it.headers["colour"]) for it in messages]
        equal(found, [("created", "red"), ("paid", "green"), ("shipped", "blue")])

    consumer = KafkaConsumer(
        "Orders", bootstrap_servers=kafka, auto_offset_reset="earliest", consumer_timeout_ms=1000 * PATIENCE_S
    )
    records = list(islice(consumer, 3))
    consumer.close()
    equal([it.value.decode() for it in records], bodies)
    assert {("TAGS", b"shipped"), ("colour", b"blue")} <= set(records[2].headers), records[2]


def stalled_messages_keep_out_no_other(stage: Stage) -> None:
    """Between them, sixteen connections leave unfinished all that one core may hold."""
    queue, stalled = stage.queue(), [Raw(stage.url) for _ in range(16)]
    channels = range(2, 34)
    halves = b"".join(publish_head(queue, 4 << 20, it) + framed(BODY, bytes(64 << 10), it) * 32 for it in channels)
    for raw in stalled:
        for channel in channels:
            raw.call(method(spec.Channel.Open(), channel))
        raw.send(halves)
        equal(raw.call(method(spec.Basic.Qos())).NAME, "Basic.QosOk")
    long = "m" * 1_000_000
    stage.holds(stage.fill(queue, [long]), [long])
    equal(stalled[0].call(b"").reply_code, 506)
    equal(stalled[1].call(method(spec.Basic.Qos())).NAME, "Basic.QosOk")


if __name__ == "__main__":
    url, step, *arguments = sys.argv[1:]
    main = Stage(url)
    globals()[step](main, *arguments)
    main.close()
