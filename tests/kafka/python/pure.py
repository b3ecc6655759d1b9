"""What applications do with kafka-python. Its arguments are settings, as name=value."""

import sys
from itertools import islice

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

SETTINGS = dict(argument.split("=", 1) for argument in sys.argv[1:])
TOPIC = "pure"
PARTITION = TopicPartition(TOPIC, 0)

admin = KafkaAdminClient(**SETTINGS)
admin.create_topics({TOPIC: {"num_partitions": 1, "replication_factor": 1}})
assert TOPIC in admin.list_topics()

expected = []
for codec in [None, "gzip"]:
    producer = KafkaProducer(**SETTINGS, compression_type=codec)
    for value in [None, b"", b"long" * 50_000]:
        expected.append((b"key", value, [("h", b"\xff")], 1_000 + len(expected)))
        producer.send(TOPIC, value, b"key", expected[-1][2], timestamp_ms=expected[-1][3]).get(60)
    producer.close()

consumer = KafkaConsumer(
    TOPIC,
    **SETTINGS,
    group_id=TOPIC,
    auto_offset_reset="earliest",
    isolation_level="read_committed",
    consumer_timeout_ms=60_000,
)
assert [(it.key, it.value, it.headers, it.timestamp) for it in islice(consumer, 6)] == expected
assert consumer.offsets_for_times({PARTITION: 1_004})[PARTITION].offset == 4

producer = KafkaProducer(**SETTINGS, transactional_id=TOPIC)
producer.init_transactions()
for value, end in [(b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)]:
    producer.begin_transaction()
    producer.send(TOPIC, value).get(60)
    producer.send_offsets_to_transaction({PARTITION: OffsetAndMetadata(len(value), "", -1)}, "other")
    end()
assert next(consumer).value == b"committed"
consumer.close()
producer.close()
for group, offsets in [(TOPIC, [9, 10]), ("other", [len("committed")])]:
    assert KafkaConsumer(**SETTINGS, group_id=group).committed(PARTITION) in offsets
