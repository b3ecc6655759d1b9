"""Sets up what the command line, the console and the metrics are to show.

Arguments: a URL, the name of a step, and that step's own.
"""

import sys

from stage import Stage, x

ODD_NAME = '<script>alert("1")</script>\n\x1b[2J\u202e\\&#%灯'


def furnish(stage: Stage, *vhosts: str) -> None:
    """Three queues and three exchanges in each, all durable."""
    for vhost in vhosts:
        there = stage.another(virtual_host=vhost)
        channel = there.channel
        channel.exchange_declare("unrouted", "fanout", durable=True)
        channel.exchange_declare("events", "topic", durable=True, arguments={"alternate-exchange": "unrouted"})
        channel.exchange_declare("sorter", "headers", durable=True, internal=True)
        channel.exchange_bind("sorter", "events", "#")
        channel.queue_bind(there.fill(there.queue(x(max_length=100), "orders"), "abc"), "events", "order.*")
        wanted = x(match="any") | {"colour": "<b>red</b>", "size": -7, "urgent": True, "signed": None}
        channel.queue_bind(there.fill(there.queue(name=ODD_NAME), "ab"), "sorter", "", wanted)
        there.queue(name="(others)")


def hold(stage: Stage) -> None:
    """Holds one message of `orders` until the broker cancels the consumer, and has an exclusive queue meanwhile."""
    cancelled = []
    stage.channel.queue_declare("mine", exclusive=True, auto_delete=True)
    stage.channel.add_on_cancel_callback(cancelled.append)
    stage.channel.basic_qos(prefetch_count=1)
    stage.receives(stage.consume("orders"), "a")
    print("holding", flush=True)
    stage.until("the consumer is cancelled", lambda: cancelled)
    print("cancelled", flush=True)


def crowd(stage: Stage, count: str) -> None:
    """So many queues and exchanges in the vhost `crowd`. The queues are bound to `all`, and the last has a message."""
    there = stage.another(virtual_host="crowd")
    there.channel.exchange_declare("all", "fanout")
    for number in range(int(count)):
        name = f"{number:06}"
        there.channel.queue_bind(there.queue(name=name), "all")
        there.channel.exchange_declare(name, "direct")
    there.fill(name, "m")


if __name__ == "__main__":
    url, step, *arguments = sys.argv[1:]
    main = Stage(url)
    globals()[step](main, *arguments)
    main.close()
