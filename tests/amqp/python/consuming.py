"""Deliveries, prefetch, acknowledgements and replies."""

from stage import QUIET_S, Stage, equal, texts, x

REPLY_TO = "amq.rabbitmq.reply-to"


def get(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "ab")
    methods = [it.method for it in stage.holds(queue, "ab")]
    equal([(it.delivery_tag, it.message_count, it.redelivered) for it in methods], [(1, 1, False), (2, 0, False)])
    stage.reopen()
    stage.holds(queue, "")


def a_backlog_and_new_messages_come_in_order(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "abc")
    inbox = stage.consume(queue, auto_ack=True, consumer_tag="mine")
    stage.fill(queue, "de")
    stage.receives(inbox, "abcde")
    equal([(it.method.consumer_tag, it.tag) for it in inbox], [("mine", tag) for tag in range(1, 6)])
    stage.reopen()
    stage.holds(queue, "")


def consumers_take_turns(stage: Stage) -> None:
    queue = stage.queue()
    inboxes = [stage.consume(queue, auto_ack=True) for _ in range(2)]
    stage.fill(queue, "abcdef")
    stage.until("all have come", lambda: sum(map(len, inboxes)) == 6)
    equal(sorted(map(texts, inboxes)), [list("ace"), list("bdf")])


def prefetch_limits_what_is_held(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "abcdefg")
    stage.channel.basic_qos(prefetch_count=2)
    inbox = stage.consume(queue)
    stage.receives(inbox, "ab")
    stage.channel.basic_ack(inbox[1].tag)
    stage.receives(inbox, "abc")
    stage.channel.basic_ack(inbox[2].tag, multiple=True)
    stage.receives(inbox, "abcde")
    stage.channel.basic_reject(inbox[3].tag, requeue=False)
    stage.receives(inbox, "abcdef")


def prefetch_is_for_each_later_consumer(stage: Stage) -> None:
    inboxes = []
    for count in [1, 2]:
        stage.channel.basic_qos(prefetch_count=count)
        inboxes.append((stage.consume(queue := stage.queue()), queue))
    for (inbox, queue), expected in zip(inboxes, ["a", "ab"], strict=True):
        stage.fill(queue, "abc")
        stage.receives(inbox, expected)
    stage.receives(stage.consume(stage.fill(stage.queue(), "abc"), auto_ack=True), "abc")


def global_prefetch_is_for_the_channel(stage: Stage) -> None:
    stage.channel.basic_qos(prefetch_count=3, global_qos=True)
    first = stage.consume(stage.fill(stage.queue(), "ab"))
    stage.receives(first, "ab")
    second = stage.consume(stage.fill(stage.queue(), "cdef"))
    stage.receives(second, "c")
    stage.channel.basic_ack(first[0].tag)
    stage.receives(second, "cd")
    stage.channel.basic_qos(prefetch_count=4, global_qos=True)
    stage.receives(second, "cde")


def requeued_messages_regain_their_place(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "abcdef")
    a, b, c, d, e = (stage.get(queue).tag for _ in range(5))
    stage.channel.basic_reject(e)
    stage.channel.basic_ack(a)
    stage.channel.basic_nack(d, requeue=False)
    stage.channel.basic_nack(c, multiple=True)
    stage.await_depth(queue, 4)
    equal([it.method.redelivered for it in stage.holds(queue, "bcef")], [True, True, True, False])
    with stage.refused(406, "unknown delivery tag") as channel:
        channel.basic_ack(b)


def a_requeued_message_comes_to_a_consumer_again(stage: Stage) -> None:
    inbox = stage.consume(stage.fill(stage.queue(), "m"))
    stage.receives(inbox, "m")
    stage.channel.basic_nack(1)
    stage.receives(inbox, "mm")
    stage.channel.basic_recover(requeue=True)
    stage.receives(inbox, "mmm")
    equal([(it.tag, it.method.redelivered) for it in inbox], [(1, False), (2, True), (3, True)])


def tag_zero_with_multiple_means_all(stage: Stage) -> None:
    queues = [stage.fill(stage.queue(), "m") for _ in range(3)]
    for settle in [stage.channel.basic_nack, stage.channel.basic_ack]:
        for queue in queues:
            stage.get(queue)
        settle(0, multiple=True)
    stage.reopen()
    for queue in queues:
        stage.holds(queue, "")


def closing_requeues(stage: Stage) -> None:
    for close in [Stage.reopen, Stage.close]:
        queue, other = stage.fill(stage.queue(), "abc"), stage.another()
        other.channel.basic_ack([other.get(queue) for _ in range(3)][1].tag)
        close(other)
        stage.await_depth(queue, 2)
        assert all(it.method.redelivered for it in stage.holds(queue, "ac"))


def a_channel_error_requeues(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "ab")
    with stage.refused(406, "unknown delivery tag 1") as channel:
        channel.basic_get(queue)
        channel.basic_get(queue)
        channel.basic_ack(1)
        channel.basic_ack(1)
    stage.holds(queue, "b")


def cancelling_does_not_requeue(stage: Stage) -> None:
    queue = stage.fill(stage.queue(), "a")
    inbox = stage.consume(queue, consumer_tag="c")
    stage.receives(inbox, "a")
    stage.channel.basic_cancel("c")
    stage.holds(stage.fill(queue, "b"), "b")
    stage.channel.basic_ack(inbox[0].tag)
    stage.reopen()
    stage.holds(queue, "")


def deleting_a_queue_cancels_its_consumers(stage: Stage) -> None:
    queue, cancelled = stage.queue(), []
    stage.channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    stage.consume(queue, consumer_tag="c")
    stage.another().channel.queue_delete(queue)
    stage.until("it is cancelled", lambda: cancelled == ["c"])
    stage.receives(stage.consume(stage.fill(stage.queue(), "m"), consumer_tag="c"), "m")


def consumer_priorities(stage: Stage) -> None:
    queue = stage.queue()
    stage.channel.basic_qos(prefetch_count=2)
    low, middle, high = (stage.consume(queue, arguments=it) for it in [x(priority=-1), None, x(priority=5)])
    stage.fill(queue, "abcde")
    for inbox, expected in [(high, "ab"), (middle, "cd"), (low, "e")]:
        stage.receives(inbox, expected)


def single_active_consumer(stage: Stage) -> None:
    queue, first = stage.queue(x(single_active_consumer=True)), stage.another()
    first.channel.basic_qos(prefetch_count=2)
    active, waiting = first.consume(queue), stage.consume(queue, consumer_tag="second")
    stage.fill(queue, "abc")
    first.receives(active, "ab")
    stage.receives(waiting, "")
    first.channel.basic_ack(active[0].tag)
    first.receives(active, "abc")
    first.channel.basic_ack(0, multiple=True)
    first.close()
    last = stage.consume(queue)
    stage.fill(queue, "de")
    stage.receives(waiting, "de")
    stage.channel.basic_cancel("second")
    stage.fill(queue, "f")
    stage.receives(last, "f")


def an_exclusive_consumer_is_alone(stage: Stage) -> None:
    for is_first_exclusive in [True, False]:
        stage.consume(queue := stage.queue(), exclusive=is_first_exclusive, consumer_tag=queue)
        with stage.refused(403, f"ACCESS_REFUSED - queue '{queue}' in vhost '/' in exclusive use") as channel:
            stage.consume(queue, channel, exclusive=not is_first_exclusive)
        stage.channel.basic_cancel(queue)
        stage.consume(queue, exclusive=True)


def direct_reply_to(stage: Stage) -> None:
    queue, callers = stage.queue(), {name: stage.another() for name in "ab"}
    inboxes = {name: caller.consume(REPLY_TO, auto_ack=True) for name, caller in callers.items()}
    for name, caller in callers.items():
        caller.publish("", queue, name, reply_to=REPLY_TO)
    for request in stage.holds(queue, "ab"):
        address = request.properties.reply_to
        assert address.startswith(f"{REPLY_TO}."), address
        stage.publish("", address, request.body.upper(), correlation_id="id")
    for name, caller in callers.items():
        caller.receives(inboxes[name], name.upper())
        equal(inboxes[name][0].properties.correlation_id, "id")
        caller.close()
    stage.connection.sleep(QUIET_S)
    stage.publish("", address, "too late")
