"""Reply codes, and the phrases that clients look for in their texts."""

import pika
from consuming import REPLY_TO
from pika.exceptions import AMQPConnectionError
from stage import Stage, raises, x


def a_missing_queue(stage: Stage) -> None:
    name = stage.name()
    for attempt in [
        lambda it: it.queue_declare(name, passive=True),
        lambda it: it.queue_bind(name, "amq.direct"),
        lambda it: it.queue_purge(name),
        lambda it: it.basic_get(name),
        lambda it: stage.consume(name, it),
    ]:
        with stage.refused(404, f"NOT_FOUND - no queue '{name}' in vhost '/'") as channel:
            attempt(channel)


def a_missing_exchange(stage: Stage) -> None:
    name, queue = stage.name(), stage.queue()
    for attempt in [
        lambda it: it.exchange_declare(name, passive=True),
        lambda it: it.queue_bind(queue, name),
        lambda it: it.exchange_bind(name, "amq.direct"),
        lambda it: it.exchange_bind("amq.direct", name),
        lambda it: it.basic_publish(name, "", "m"),
    ]:
        with stage.refused(404, f"NOT_FOUND - no exchange '{name}' in vhost '/'") as channel:
            attempt(channel)


def what_follows_an_error_is_dropped(stage: Stage) -> None:
    queue = stage.queue()
    with stage.refused(404) as channel:
        # The asynchronous channel sends all of them before it reads the refusal.
        for exchange in [stage.name(), "", ""]:
            channel._impl.basic_publish(exchange, queue, "m")
    stage.holds(queue, "")


def a_differing_queue(stage: Stage) -> None:
    same = {"durable": True, "arguments": x(message_ttl=5)}
    queue = stage.queue(same["arguments"])
    for name, change in [
        ("durable", {"durable": False}),
        ("auto_delete", {"auto_delete": True}),
        ("x-message-ttl", {"arguments": None}),
        ("x-message-ttl", {"arguments": x(message_ttl=6)}),
        ("x-max-length", {"arguments": x(message_ttl=5, max_length=1)}),
        ("x-dead-letter-exchange", {"arguments": x(message_ttl=5, dead_letter_exchange="d")}),
    ]:
        with stage.refused(406, f"PRECONDITION_FAILED - inequivalent arg '{name}' for queue '{queue}'") as channel:
            channel.queue_declare(queue, **same | change)
    with stage.refused(405, "RESOURCE_LOCKED") as channel:
        channel.queue_declare(queue, exclusive=True, **same)


def a_differing_exchange(stage: Stage) -> None:
    exchange = stage.exchange("direct")
    for name, change in [
        ("type", {"exchange_type": "topic"}),
        ("durable", {"durable": True}),
        ("auto_delete", {"auto_delete": True}),
        ("internal", {"internal": True}),
        ("alternate-exchange", {"arguments": {"alternate-exchange": "a"}}),
    ]:
        with stage.refused(406, f"PRECONDITION_FAILED - inequivalent arg '{name}' for exchange '{exchange}'") as it:
            it.exchange_declare(exchange, **change)


def bad_arguments(stage: Stage) -> None:
    for arguments in [
        x(message_ttl="soon"),
        x(message_ttl=-1),
        x(expires=0),
        x(max_length=-1),
        x(max_length_bytes="many"),
        x(max_priority=256),
        x(overflow="spill"),
        x(dead_letter_exchange=1),
        x(dead_letter_routing_key="with no exchange"),
        x(single_active_consumer="yes"),
        x(queue_type="heap"),
    ]:
        with stage.refused(406, "PRECONDITION_FAILED", *arguments) as channel:
            channel.queue_declare(stage.name(), durable=True, arguments=arguments)
    with stage.refused(406, "x-match") as channel:
        channel.queue_bind(stage.queue(), stage.exchange("headers"), "", x(match="some"))
    with stage.refused(406, "unknown exchange type 'sideways'") as channel:
        channel.exchange_declare(stage.name(), "sideways")


def reserved_names(stage: Stage) -> None:
    queue, internal = stage.queue(), stage.exchange("direct", internal=True)
    default = "operation not permitted on the default exchange"
    for phrase, attempt in [
        ("contains reserved prefix 'amq.*'", lambda it: it.queue_declare("amq.mine", durable=True)),
        ("contains reserved prefix 'amq.*'", lambda it: it.exchange_declare("amq.mine")),
        ("'amq.direct'", lambda it: it.exchange_delete("amq.direct")),
        (default, lambda it: it.exchange_declare("")),
        (default, lambda it: it.exchange_delete("")),
        (default, lambda it: it.queue_bind(queue, "")),
        (default, lambda it: it.queue_unbind(queue, "")),
        (default, lambda it: it.exchange_bind("", "amq.direct")),
        (f"cannot publish to internal exchange '{internal}'", lambda it: it.basic_publish(internal, "", "m")),
    ]:
        with stage.refused(403, "ACCESS_REFUSED", phrase) as channel:
            attempt(channel)


def conditional_deletes(stage: Stage) -> None:
    exchange = stage.exchange("fanout")
    full, used = stage.fill(stage.bound(exchange), "m"), stage.queue()
    stage.consume(used)
    with stage.refused(406, f"queue '{full}' in vhost '/' not empty") as channel:
        channel.queue_delete(full, if_empty=True)
    with stage.refused(406, f"queue '{used}' in vhost '/' in use") as channel:
        channel.queue_delete(used, if_unused=True)
    with stage.refused(406, f"exchange '{exchange}' in vhost '/' in use") as channel:
        channel.exchange_delete(exchange, if_unused=True)
    stage.channel.queue_delete(full, if_unused=True)
    stage.channel.queue_delete(used, if_empty=True)
    stage.channel.exchange_delete(exchange, if_unused=True)


def an_unknown_delivery_tag(stage: Stage) -> None:
    for method in ["basic_ack", "basic_nack", "basic_reject"]:
        with stage.refused(406, "PRECONDITION_FAILED - unknown delivery tag 7") as channel:
            getattr(channel, method)(7)
    with stage.refused(406, "unknown delivery tag 1") as channel:
        channel.basic_get(stage.fill(stage.queue(), "m"), auto_ack=True)
        channel.basic_ack(1)


def bad_messages(stage: Stage) -> None:
    queue = stage.queue()
    for phrase, properties in [
        ("invalid expiration 'soon'", {"expiration": "soon"}),
        ("invalid expiration '-1'", {"expiration": "-1"}),
        ("user_id property set to 'mallory'", {"user_id": "mallory"}),
        ("fast reply consumer does not exist", {"reply_to": REPLY_TO}),
    ]:
        with stage.refused(406, phrase) as channel:
            channel.basic_publish("", queue, "m", pika.BasicProperties(**properties))
    with stage.refused(406, "message size", "is larger than") as channel:
        channel.basic_publish("", queue, bytes(17 << 20))
    stage.holds(queue, "")


def the_wrong_channel_mode(stage: Stage) -> None:
    for phrase, methods in [
        ("cannot switch from tx to confirm mode", ["tx_select", "confirm_delivery"]),
        ("cannot switch from confirm to tx mode", ["confirm_delivery", "tx_select"]),
        ("channel is not transactional", ["tx_commit"]),
        ("channel is not transactional", ["tx_rollback"]),
    ]:
        with stage.refused(406, phrase) as channel:
            for method in methods:
                getattr(channel, method)()


def reply_to_misuse(stage: Stage) -> None:
    with stage.refused(406, "reply consumer cannot acknowledge") as channel:
        stage.consume(REPLY_TO, channel)
    with stage.refused(406, "reply consumer already set") as channel:
        stage.consume(REPLY_TO, channel, auto_ack=True)
        stage.consume(REPLY_TO, channel, auto_ack=True)


def what_closes_the_connection(stage: Stage) -> None:
    queue, basic = stage.queue(), pika.spec.Basic
    with stage.disconnected(540, "NOT_IMPLEMENTED", "prefetch_size") as channel:
        channel.basic_qos(prefetch_size=1)
    with stage.disconnected(540, "NOT_IMPLEMENTED", "requeue=false") as channel:
        channel.basic_recover(requeue=False)
    # pika's own methods will not send the rest.
    with stage.disconnected(540, "NOT_IMPLEMENTED", "immediate=true") as channel:
        channel._impl._send_method(basic.Publish(0, "", queue, immediate=True), (pika.BasicProperties(), b"m"))
    with stage.disconnected(530, "NOT_ALLOWED - attempt to reuse consumer tag 'c'") as channel:
        stage.consume(queue, channel, consumer_tag="c")
        channel._impl._send_method(basic.Consume(0, queue, "c"))
    with stage.disconnected(504, "CHANNEL_ERROR", "channel.open") as channel:
        channel._impl._send_method(pika.spec.Channel.Open())


def a_wrong_password(stage: Stage) -> None:
    with raises(AMQPConnectionError, "(403) 'ACCESS_REFUSED"):
        stage.another(credentials=pika.PlainCredentials("guest", "a guess"))
