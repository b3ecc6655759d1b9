"""Dead-lettering, and the history that it writes in `x-death`."""

import time
from datetime import UTC, datetime, timedelta

from pika.exceptions import NackError
from stage import LONG_MS, Message, Stage, dead_letters_to, equal, raises, x


def _deaths(message: Message) -> list[tuple[str, str, int]]:
    return [(it["queue"], it["reason"], it["count"]) for it in message.headers["x-death"]]


def a_rejected_message_has_its_history(stage: Stage) -> None:
    exchange, graveyard = stage.exchange("direct"), stage.exchange("direct")
    dead, queue = stage.bound(graveyard, "key"), stage.queue(x(dead_letter_exchange=graveyard))
    stage.channel.queue_bind(queue, exchange, "key")
    stage.publish(exchange, "key", "m", headers={"own": [1]}, message_id="id", expiration=str(LONG_MS))
    stage.channel.basic_reject(stage.get(queue).tag, requeue=False)
    [message] = stage.holds(dead, "m")
    method, properties = message.method, message.properties
    equal((method.exchange, method.routing_key, method.redelivered), (graveyard, "key", False))
    equal((properties.message_id, properties.delivery_mode, properties.expiration), ("id", 2, None))
    assert abs(message.headers["x-death"][0].pop("time") - datetime.now(UTC)) < timedelta(minutes=10)
    death = {"queue": queue, "reason": "rejected", "exchange": exchange}
    entry = death | {"count": 1, "routing-keys": ["key"], "original-expiration": str(LONG_MS)}
    summary = {f"x-{end}-death-{name}": value for end in ["first", "last"] for name, value in death.items()}
    equal(message.headers, {"own": [1], "x-death": [entry]} | summary)
    stage.holds(queue, "")


def only_what_is_not_requeued_dies(stage: Stage) -> None:
    dead = stage.queue()
    queue = stage.fill(stage.queue(dead_letters_to(dead)), "abcd")
    _, b, c, d = (stage.get(queue).tag for _ in range(4))
    stage.channel.basic_nack(b, multiple=True, requeue=False)
    stage.channel.basic_ack(c)
    stage.channel.basic_nack(d)
    equal([it.method.routing_key for it in stage.holds(dead, "ab")], [dead, dead])
    stage.await_depth(queue, 1)
    stage.channel.queue_purge(queue)
    stage.channel.queue_delete(stage.fill(queue, "e"))
    stage.receives(stage.consume(dead), "")


def expiry_needs_no_consumer(stage: Stage) -> None:
    dead = stage.queue()
    for of_queue, of_message in [(x(message_ttl=50), None), ({}, "50")]:
        queue = stage.queue(dead_letters_to(dead) | of_queue)
        stage.publish("", queue, "m", expiration=of_message)
        [message] = stage.holds(dead, "m")
        equal(_deaths(message), [(queue, "expired", 1)])
        equal(message.headers["x-death"][0].get("original-expiration"), of_message)
        equal(message.properties.expiration, None)


def a_held_message_expires_only_once_requeued(stage: Stage) -> None:
    dead = stage.queue()
    queue = stage.queue(dead_letters_to(dead) | x(message_ttl=3_000))
    inbox = stage.consume(queue, consumer_tag="c")
    stage.fill(queue, "ab")
    stage.receives(inbox, "ab")
    stage.channel.basic_cancel("c")
    stage.connection.sleep(3.5)
    stage.holds(dead, "")
    stage.channel.basic_ack(inbox[0].tag)
    stage.channel.basic_reject(inbox[1].tag)
    equal(_deaths(stage.holds(dead, "b")[0]), [(queue, "expired", 1)])


def a_dropped_head_dies(stage: Stage) -> None:
    dead = stage.queue()
    for limit in [x(max_length=2), x(max_length_bytes=2)]:
        queue = stage.fill(stage.queue(dead_letters_to(dead) | limit), "abcd")
        equal([_deaths(it) for it in stage.holds(dead, "ab")], [[(queue, "maxlen", 1)]] * 2)
        stage.holds(queue, "cd")


def a_refused_publish_dies_only_if_asked(stage: Stage) -> None:
    dead = stage.queue()
    for overflow, body in [("reject-publish", "b"), ("reject-publish-dlx", "c")]:
        queue = stage.fill(stage.queue(dead_letters_to(dead) | x(max_length=1, overflow=overflow)), "a")
        with raises(NackError):
            stage.fill(queue, body)
        stage.holds(queue, "a")
    equal(_deaths(stage.holds(dead, "c")[0]), [(queue, "maxlen", 1)])


def a_retry_loop_is_counted(stage: Stage) -> None:
    work = stage.name()
    wait = stage.queue(dead_letters_to(work) | x(message_ttl=20))
    stage.publish("", stage.queue(dead_letters_to(wait), work), "m", headers={"own": {"a": "b"}})
    message = stage.get(work)
    for count in range(1, 4):
        stage.channel.basic_reject(message.tag, requeue=False)
        message = stage.get(work)
        equal(_deaths(message), [(wait, "expired", count), (work, "rejected", count)])
        names = ["own", "x-first-death-queue", "x-first-death-reason", "x-last-death-queue", "x-last-death-reason"]
        equal([message.headers[it] for it in names], [{"a": "b"}, work, "rejected", wait, "expired"])


def a_queue_can_take_its_own_rejections(stage: Stage) -> None:
    queue = stage.name()
    stage.fill(stage.queue(dead_letters_to(queue), queue), "m")
    for _ in range(3):
        stage.channel.basic_reject(stage.get(queue).tag, requeue=False)
    equal(_deaths(stage.holds(queue, "m")[0]), [(queue, "rejected", 3)])


def a_cycle_with_no_rejection_is_cut(stage: Stage) -> None:
    back = stage.exchange("fanout")
    second = stage.queue(x(dead_letter_exchange=back, message_ttl=20))
    first, witness = stage.queue(dead_letters_to(second) | x(message_ttl=20)), stage.bound(back)
    stage.channel.queue_bind(first, back)
    inbox = stage.consume(witness)
    stage.fill(first, "m")
    stage.receives(inbox, "m")
    equal(_deaths(inbox[0]), [(second, "expired", 1), (first, "expired", 1)])
    equal([stage.depth(first), stage.depth(second)], [0, 0])


def an_overflow_into_the_same_queue_is_cut(stage: Stage) -> None:
    queue = stage.name()
    stage.holds(stage.fill(stage.queue(dead_letters_to(queue) | x(max_length=1), queue), "abc"), "c")


def a_missing_exchange_drops_the_message(stage: Stage) -> None:
    queue = stage.fill(stage.queue(x(dead_letter_exchange=stage.name())), "ab")
    stage.channel.basic_reject(stage.get(queue).tag, requeue=False)
    stage.holds(queue, "b")


def a_long_body_dies_into_several_queues(stage: Stage) -> None:
    graveyard, body = stage.exchange("fanout"), "long" * 80_000
    queues = [stage.bound(graveyard) for _ in range(3)]
    stage.publish("", stage.queue(x(dead_letter_exchange=graveyard, message_ttl=0)), body)
    for queue in queues:
        stage.holds(queue, [body])


def a_delay_queue_delays(stage: Stage) -> None:
    due = stage.queue()
    delay, inbox = stage.queue(dead_letters_to(due) | x(message_ttl=1_000)), stage.consume(due)
    since = time.monotonic()
    stage.fill(delay, "abcde")
    stage.until("one is due", lambda: inbox)
    assert time.monotonic() - since > 0.95
    stage.receives(inbox, "abcde")
