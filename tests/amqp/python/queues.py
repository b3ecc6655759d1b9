"""The life of a queue, its order and its limits."""

from pika.exceptions import NackError
from stage import LONG_MS, QUIET_S, Stage, equal, raises, x


def declaring_again_gives_the_counts(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "abc")
    stage.channel.basic_qos(prefetch_count=1)
    stage.receives(stage.consume(queue), "a")
    declared = stage.channel.queue_declare(queue, durable=True).method
    equal((declared.queue, declared.message_count, declared.consumer_count), (queue, 2, 1))


def server_named(stage: Stage) -> None:
    first, second = (stage.channel.queue_declare("", exclusive=True).method.queue for _ in range(2))
    assert first != second and first.startswith("amq.gen-"), (first, second)
    # An empty name stands for the channel's latest queue.
    exchange = stage.exchange("direct")
    stage.channel.queue_bind("", exchange, "k")
    stage.publish(exchange, "k", "m")
    stage.holds(second, "m")


def an_exclusive_queue_belongs_to_its_connection(stage: Stage) -> None:
    owner, queue = stage.another(), stage.name()
    owner.channel.queue_declare(queue, exclusive=True)
    owner.reopen()
    owner.holds(stage.fill(queue, "m"), "m")
    for attempt in [
        lambda it: it.queue_declare(queue, exclusive=True),
        lambda it: it.queue_declare(queue, passive=True),
        lambda it: it.queue_bind(queue, "amq.direct"),
        lambda it: it.basic_get(queue),
        lambda it: stage.consume(queue, it),
        lambda it: it.queue_purge(queue),
        lambda it: it.queue_delete(queue),
    ]:
        with stage.refused(405, f"RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '{queue}'") as it:
            attempt(it)
    owner.close()
    stage.until("the queue is gone", lambda: not stage.exists(queue=queue))


def an_auto_delete_queue_goes_with_its_last_consumer(stage: Stage) -> None:
    queue = stage.channel.queue_declare(stage.name(), durable=True, auto_delete=True).method.queue
    stage.holds(stage.fill(queue, "m"), "m")
    other = stage.another()
    other.consume(queue)
    stage.consume(queue, consumer_tag="first")
    stage.channel.basic_cancel("first")
    stage.connection.sleep(QUIET_S)
    assert stage.exists(queue=queue)
    other.close()
    stage.until("the queue is gone", lambda: not stage.exists(queue=queue))


def a_transient_queue_is_shared(stage: Stage) -> None:
    queue = stage.channel.queue_declare(stage.name()).method.queue
    stage.another().holds(stage.fill(queue, "ab"), "ab")


def an_unused_queue_expires(stage: Stage) -> None:
    unused, used = stage.queue(x(expires=200)), stage.queue(x(expires=5_000))
    stage.consume(used, consumer_tag="user")
    stage.connection.sleep(6)
    assert stage.exists(queue=used)
    stage.channel.basic_cancel("user")
    # Looking at a queue counts as using it, and publishing to it does not.
    returned: set[str] = set()
    channel = stage.connection.channel()
    channel.add_on_return_callback(lambda _, method, *__: returned.add(method.routing_key))

    def are_gone() -> bool:
        for queue in [unused, used]:
            channel.basic_publish("", queue, "", mandatory=True)
        stage.connection.sleep(QUIET_S)
        return len(returned) == 2

    stage.until("both are gone", are_gone)


def purging_spares_what_is_held(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "abc")
    held = stage.get(queue)
    equal(stage.channel.queue_purge(queue).method.message_count, 2)
    stage.fill(queue, "d")
    stage.channel.basic_reject(held.tag)
    stage.await_depth(queue, 2)
    stage.holds(queue, "ad")


def deleting_drops_the_messages(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "abc")
    held = stage.get(queue)
    equal(stage.channel.queue_delete(queue).method.message_count, 2)
    equal(stage.channel.queue_delete(queue).method.message_count, 0)
    stage.channel.exchange_delete(stage.name())
    stage.fill(stage.queue(name=queue), "d")
    # It belongs to the queue that is gone, and must not touch the new one.
    stage.channel.basic_ack(held.tag)
    stage.holds(queue, "d")


def both_queue_types_are_accepted(stage: Stage) -> None:
    for kind in ["classic", "quorum"]:
        stage.holds(stage.fill(stage.queue(x(queue_type=kind)), "ab"), "ab")
    stage.queue(x(queue_type="classic"), stage.queue())


def priorities(stage: Stage) -> None:
    ranked, plain = stage.queue(x(max_priority=5)), stage.queue()
    for body, priority in zip("abcdefg", [None, 3, 5, 0, 200, 3, 1], strict=True):
        for queue in [ranked, plain]:
            stage.publish("", queue, body, priority=priority)
    stage.channel.basic_reject(stage.get(ranked).tag)
    stage.await_depth(ranked, 7)
    equal(stage.holds(ranked, "cebfgad")[1].properties.priority, 200)
    stage.holds(plain, "abcdefg")


def queue_ttl(stage: Stage) -> None:
    brief, lasting = (stage.fill(stage.queue(x(message_ttl=it)), "ab") for it in [100, LONG_MS])
    stage.await_depth(brief, 0)
    stage.holds(brief, "")
    stage.holds(lasting, "ab")


def message_ttl(stage: Stage) -> None:
    queue = stage.queue()
    stage.publish("", queue, "a", expiration="100")
    stage.publish("", queue, "b", expiration=str(LONG_MS))
    stage.await_depth(queue, 1)
    equal(stage.holds(queue, "b")[0].properties.expiration, str(LONG_MS))


def the_smaller_ttl_wins(stage: Stage) -> None:
    for of_queue, of_message in [(100, LONG_MS), (LONG_MS, 100)]:
        queue = stage.queue(x(message_ttl=of_queue))
        stage.publish("", queue, "m", expiration=str(of_message))
        stage.await_depth(queue, 0)


def a_ttl_of_zero_reaches_only_a_waiting_consumer(stage: Stage) -> None:
    queue = stage.fill(stage.queue(x(message_ttl=0)), "a")
    stage.connection.sleep(QUIET_S)
    stage.await_depth(queue, 0)
    inbox = stage.consume(queue, auto_ack=True)
    stage.fill(queue, "b")
    stage.receives(inbox, "b")


def max_length_drops_the_head(stage: Stage) -> None:
    for overflow in [{}, x(overflow="drop-head")]:
        stage.holds(stage.fill(stage.queue(x(max_length=2) | overflow), "abcde"), "de")


def max_length_bytes_counts_bodies(stage: Stage) -> None:
    queue = stage.fill(stage.queue(x(max_length_bytes=10)), ["aaaa", "bbbb", "cc", "ddd"])
    stage.holds(queue, ["bbbb", "cc", "ddd"])


def max_length_leaves_out_what_is_held(stage: Stage) -> None:
    queue = stage.fill(stage.queue(x(max_length=2, overflow="reject-publish")), "a")
    stage.get(queue)
    stage.holds(stage.fill(queue, "bc"), "bc")


def reject_publish_nacks(stage: Stage) -> None:
    for limit in [x(max_length=2), x(max_length_bytes=2)]:
        queue = stage.fill(stage.queue(limit | x(overflow="reject-publish")), "ab")
        with raises(NackError):
            stage.fill(queue, "c")
        stage.holds(queue, "ab")
        stage.holds(stage.fill(queue, "d"), "d")


def one_full_queue_does_not_stop_the_others(stage: Stage) -> None:
    exchange = stage.exchange("fanout")
    roomy, full = stage.bound(exchange), stage.fill(stage.queue(x(max_length=1, overflow="reject-publish")), "a")
    stage.channel.queue_bind(full, exchange)
    with raises(NackError):
        stage.publish(exchange, "", "b")
    stage.holds(full, "a")
    stage.holds(roomy, "b")
