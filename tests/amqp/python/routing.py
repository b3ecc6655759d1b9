"""Exchanges, bindings and virtual hosts."""

from stage import Stage, equal, x


def direct(stage: Stage) -> None:
    exchange = stage.exchange("direct")
    red, both, star = (stage.bound(exchange, key) for key in ["red", "red", "*"])
    stage.channel.queue_bind(both, exchange, "blue")
    for key in ["red", "blue", "green", "*"]:
        stage.publish(exchange, key, key)
    [message] = stage.holds(red, ["red"])
    equal((message.method.exchange, message.method.routing_key), (exchange, "red"))
    stage.holds(both, ["red", "blue"])
    stage.holds(star, "*")


def fanout(stage: Stage) -> None:
    exchange = stage.exchange("fanout")
    queues = [stage.bound(exchange, str(number)) for number in range(6)]
    for body in "abc":
        stage.publish(exchange, "ignored", body)
    for queue in queues:
        stage.holds(queue, "abc")


def topic_wildcards(stage: Stage) -> None:
    keys = ["", "a", "b", "a.b", "a.c", "a.b.c", "a..c", "a.b.b.c", "b.a.c"]
    matches = {
        "": [""],
        "a.b": ["a.b"],
        "#": keys,
        "#.#": keys,
        "*": ["a", "b"],
        "a.*": ["a.b", "a.c"],
        "a*": [],
        "*.*.*": ["a.b.c", "a..c", "b.a.c"],
        "a.*.c": ["a.b.c", "a..c"],
        "a.#": ["a", "a.b", "a.c", "a.b.c", "a..c", "a.b.b.c"],
        "a.#.c": ["a.c", "a.b.c", "a..c", "a.b.b.c"],
        "#.b.#": ["b", "a.b", "a.b.c", "a.b.b.c", "b.a.c"],
        "*.#.b.*": ["a.b.c", "a.b.b.c"],
        "#.*.*.*.*.#": ["a.b.b.c"],
    }
    exchange = stage.exchange("topic")
    queues = {pattern: stage.bound(exchange, pattern) for pattern in matches}
    for key in keys:
        stage.publish(exchange, key, key)
    equal({it: stage.depth(queues[it]) for it in matches}, {it: len(matches[it]) for it in matches})
    for pattern, expected in matches.items():
        stage.holds(queues[pattern], expected)


def headers(stage: Stage) -> None:
    exchange, wanted = stage.exchange("headers"), {"colour": "red", "size": 1}
    cases = [
        (wanted, "a"),
        (wanted | x(match="all", own=1), "a"),
        (wanted | x(match="any", own=1), "abc"),
        (wanted | x(match="all-with-x", own=1), ""),
        (wanted | x(match="any-with-x", own=1), "abcd"),
        (x(match="all"), "abcdef"),
        (x(match="any"), ""),
    ]
    queues = [stage.bound(exchange, "ignored", arguments) for arguments, _ in cases]
    sent = [wanted | {"more": 1}, {"colour": "red", "size": 2}, {"size": 1}, x(own=1), {"size": "1"}, None]
    for body, table in zip("abcdef", sent, strict=True):
        stage.publish(exchange, "", body, headers=table)
    for queue, (_, expected) in zip(queues, cases, strict=True):
        stage.holds(queue, expected)


def the_predeclared_exchanges(stage: Stage) -> None:
    key = stage.name()
    for exchange in ["amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match"]:
        queue = stage.bound(exchange, key, {key: 1})
        stage.publish(exchange, key, exchange, headers={key: 1})
        stage.holds(queue, [exchange])
        stage.channel.queue_delete(queue)
    stage.channel.exchange_declare("amq.topic", "topic", durable=True)


def several_matching_bindings_give_one_copy(stage: Stage) -> None:
    exchange = stage.exchange("topic")
    queue = stage.bound(exchange, "a.*")
    for key in ["a.*", "*.b", "#"]:
        stage.channel.queue_bind(queue, exchange, key)
    stage.publish(exchange, "a.b", "m")
    stage.holds(queue, "m")


def unbinding(stage: Stage) -> None:
    exchange = stage.exchange("direct")
    queue = stage.bound(exchange, "k")
    stage.channel.queue_bind(queue, exchange, "k")
    stage.channel.queue_bind(queue, exchange, "k", {"differs": 1})
    for body, arguments in [("a", None), ("b", {"differs": 1}), ("c", None)]:
        stage.channel.queue_unbind(queue, exchange, "k", arguments)
        stage.publish(exchange, "k", body)
    stage.holds(queue, "a")


def bindings_go_with_either_end(stage: Stage) -> None:
    exchange = stage.exchange("fanout")
    deleted, kept = stage.bound(exchange), stage.bound(exchange)
    stage.channel.queue_delete(deleted)
    stage.queue(name=deleted)
    stage.publish(exchange, "", "a")
    stage.channel.exchange_delete(exchange)
    stage.channel.exchange_declare(exchange, "fanout")
    stage.publish(exchange, "", "b")
    stage.holds(deleted, "")
    stage.holds(kept, "a")


def exchange_to_exchange(stage: Stage) -> None:
    first, second = stage.exchange("topic"), stage.exchange("direct", internal=True)
    stage.channel.exchange_bind(second, first, "a.*")
    # A cycle, and a second way to the same queue.
    stage.channel.exchange_bind(first, second, "a.b")
    far, both = stage.bound(second, "a.b"), stage.bound(second, "a.b")
    stage.channel.queue_bind(both, first, "#")
    stage.publish(first, "a.b", "1")
    stage.publish(first, "a.c", "2")
    stage.channel.exchange_unbind(second, first, "a.*")
    stage.publish(first, "a.b", "3")
    equal(stage.holds(far, "1")[0].method.exchange, first)
    stage.holds(both, "123")


def alternate_exchanges(stage: Stage) -> None:
    last = stage.exchange("fanout")
    middle = stage.exchange("direct", arguments={"alternate-exchange": last})
    first = stage.exchange("direct", arguments={"alternate-exchange": middle})
    queues = [stage.bound(first, "a"), stage.bound(middle, "b"), stage.bound(last)]
    for key in "abc":
        stage.channel.basic_publish(first, key, key, mandatory=True)
    for queue, key in zip(queues, "abc", strict=True):
        equal(stage.holds(queue, key)[0].method.exchange, first)
    stage.publish(stage.exchange("direct", arguments={"alternate-exchange": stage.name()}), "", "dropped")


def an_auto_delete_exchange_goes_with_its_last_binding(stage: Stage) -> None:
    exchange = stage.exchange("fanout", auto_delete=True)
    first, second = stage.bound(exchange), stage.bound(exchange)
    stage.channel.queue_unbind(first, exchange, "")
    assert stage.exists(exchange=exchange)
    stage.channel.queue_delete(second)
    stage.until("the exchange is gone", lambda: not stage.exists(exchange=exchange))


def cc_and_bcc_add_routing_keys(stage: Stage) -> None:
    to, copy, blind = stage.queue(), stage.queue(), stage.queue()
    stage.publish("", to, "m", headers={"CC": [copy], "BCC": [blind]})
    for queue in [to, copy, blind]:
        equal(stage.holds(queue, "m")[0].headers, {"CC": [copy]})


def virtual_hosts_are_apart(stage: Stage) -> None:
    other, queue, exchange = stage.another(virtual_host="other"), stage.queue(), stage.exchange("direct")
    with other.refused(404, f"no queue '{queue}' in vhost 'other'") as channel:
        channel.queue_declare(queue, passive=True)
    other.channel.exchange_declare(exchange, "fanout")
    other.fill(other.queue(x(max_length=9), queue), "b")
    stage.holds(stage.fill(queue, "a"), "a")
    other.holds(queue, "b")


def names_can_be_any_text(stage: Stage) -> None:
    prefix = stage.name()
    names = [f"{prefix}{it}" for it in [" é/%|:@*#", "a.b", "a_b", "A.B", "q" * (255 - len(prefix))]]
    for name in names:
        stage.channel.exchange_declare(name, "direct", durable=True)
        stage.channel.queue_bind(stage.queue(name=name), name, name)
        stage.publish(name, name, name)
    for name in names:
        stage.holds(name, [name])
