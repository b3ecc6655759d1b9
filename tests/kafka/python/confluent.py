"""What applications do with librdkafka. Its arguments are settings, as name=value."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from confluent_kafka import Consumer, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

SETTINGS = dict(argument.split("=", 1) for argument in sys.argv[1:])
ADMIN = AdminClient(SETTINGS)


def until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline


def create(topic: str, partitions: int) -> str:
    ADMIN.create_topics([NewTopic(topic, partitions)])[topic].result()
    return topic


def member(topic: str, **own: str) -> Consumer:
    consumer = Consumer(SETTINGS | {"group.id": topic, "auto.offset.reset": "earliest"} | own)
    consumer.subscribe([topic])
    return consumer


def take(consumer: Consumer, count: int) -> list[Message]:
    taken: list[Message] = []
    until(lambda: taken.extend(consumer.consume(count, 0.1)) or len(taken) >= count)
    assert [message.error() for message in taken] == [None] * count
    return taken


def records() -> None:
    topic, expected = create("confluent-records", 1), []
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"]:
        producer = Producer(SETTINGS | {"compression.type": codec})
        for value in [None, b"", codec.encode() * 50_000]:
            expected.append((codec.encode(), value, [("h", None), ("h", b"\xff")], 1_000 + len(expected)))
            producer.produce(topic, value, codec, headers=expected[-1][2], timestamp=expected[-1][3])
        assert producer.flush(60) == 0
    consumer = member(topic)
    assert [(it.key(), it.value(), it.headers(), it.timestamp()[1]) for it in take(consumer, 15)] == expected
    assert consumer.offsets_for_times([TopicPartition(topic, 0, 1_007)])[0].offset == 7
    consumer.commit(asynchronous=False)
    assert consumer.committed([TopicPartition(topic, 0)])[0].offset == 15
    consumer.close()


def rebalances(setting: str, value: str) -> None:
    topic = create(f"confluent-{value}", 4)
    members = [member(topic, **{setting: value}) for _ in range(2)]

    def shares() -> list[int]:
        return [len(it.assignment()) for it in members if it.poll(0.05) is None]

    until(lambda: shares() == [2, 2])
    members.pop().close()
    until(lambda: shares() == [4])
    members.pop().close()


def transactions() -> None:
    topic, producer = create("confluent-transactions", 1), Producer(SETTINGS | {"transactional.id": "confluent"})
    consumer = member(topic, **{"enable.auto.commit": "false"})
    until(lambda: consumer.poll(0.05) is None and bool(consumer.assignment()))
    producer.init_transactions()
    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(topic, str(number))
        producer.send_offsets_to_transaction([TopicPartition(topic, 0, number)], consumer.consumer_group_metadata())
        producer.flush()
        end()
    assert [message.value() for message in take(consumer, 2)] == [b"0", b"2"]
    assert consumer.poll(0.5) is None
    assert consumer.committed([TopicPartition(topic, 0)])[0].offset == 2
    consumer.close()


with ThreadPoolExecutor(8) as threads:
    scenarios = [
        records,
        transactions,
        partial(rebalances, "group.protocol", "consumer"),
        *(
            partial(rebalances, "partition.assignment.strategy", it)
            for it in ["range", "roundrobin", "cooperative-sticky"]
        ),
    ]
    list(threads.map(lambda scenario: scenario(), scenarios))
