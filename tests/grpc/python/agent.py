"""Does what it is told with the Python client. `agent.rs` describes the orders."""

import io
import itertools
import json
import logging
import os
import sys
import threading
import traceback
from typing import Any

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    Message,
    MessageListener,
    Producer,
    PushConsumer,
    SimpleConsumer,
    TransactionChecker,
    TransactionResolution,
)
from rocketmq.grpc_protocol import FilterType
from rocketmq.v5.log import logger

type Json = dict[str, Any]

kept: dict[int, Any] = {}
listeners: dict[int, Listener] = {}
numbers = itertools.count(1)
answering = threading.Lock()
# The client logs why it got no route, and does not raise it.
complaints = io.StringIO()
logger.addHandler(handler := logging.StreamHandler(complaints))
handler.setLevel(logging.ERROR)


def keep(thing: object) -> int:
    number = next(numbers)
    kept[number] = thing
    return number


def seen(message: Message) -> Json:
    if message.corrupted:
        raise ValueError("the digest is wrong")
    draft = {
        "body": message.body.decode(),
        "tag": message.tag or None,
        "keys": sorted(message.keys),
        "properties": dict(message.properties),
        "group": message.message_group or None,
        "dueSeconds": (message.delivery_timestamp or 0) // 1000 or None,
    }
    attempt = message.delivery_attempt
    return {
        "number": keep(message),
        "id": message.message_id,
        "topic": message.topic,
        "attempt": attempt,
        "draft": draft,
    }


class Checker(TransactionChecker):
    def check(self, message: Message) -> TransactionResolution:
        return TransactionResolution.COMMIT if message.body.startswith(b"commit") else TransactionResolution.ROLLBACK


class Listener(MessageListener):
    def __init__(self) -> None:
        self.handled: list[Json] = []

    def consume(self, message: Message) -> ConsumeResult:
        is_first = all(earlier["id"] != message.message_id for earlier in self.handled)
        self.handled.append(seen(message))
        fails = message.body == b"fail" or (message.body == b"fail once" and is_first)
        return ConsumeResult.FAILURE if fails else ConsumeResult.SUCCESS


def configuration(order: Json) -> ClientConfiguration:
    return ClientConfiguration(order["endpoints"], Credentials(order.get("user"), order.get("secret")))


def subscription(order: Json) -> dict[str, FilterExpression]:
    return {order["topic"]: FilterExpression(order["filter"], FilterType.SQL if order["isSql"] else FilterType.TAG)}


def started(client: Producer | SimpleConsumer | PushConsumer) -> int:
    client.startup()
    return keep(client)


def send(producer: Producer, order: Json) -> Json:
    draft, message = order["draft"], Message()
    message.topic, message.body = order["topic"], draft["body"].encode()
    for key in draft["keys"]:
        message.keys = key
    for name, value in draft["properties"].items():
        message.add_property(name, value)
    for name, field in (("tag", "tag"), ("group", "message_group"), ("dueSeconds", "delivery_timestamp")):
        if draft[name] is not None:
            setattr(message, field, draft[name])
    transaction = producer.begin_transaction() if order.get("ending") else None
    receipt = producer.send(message, transaction)
    if order.get("ending") in ("commit", "rollback"):
        getattr(transaction, order["ending"])()
    return {"id": receipt.message_id, "handle": receipt.recall_handle or ""}


def carry_out(order: Json) -> object:
    client = kept.get(order.get("client", 0))
    match order["verb"]:
        case "producer":
            return started(Producer(configuration(order), [order["topic"]], Checker()))
        case "simple":
            return started(SimpleConsumer(configuration(order), order["group"], subscription(order), await_duration=1))
        case "push":
            listener = Listener()
            number = started(PushConsumer(configuration(order), order["group"], listener, subscription(order)))
            listeners[number] = listener
            return number
        case "handled":
            return list(listeners[order["client"]].handled)
        case "send":
            return send(client, order)
        case "recall":
            return client.recall_message(order["topic"], order["handle"])
        case "receive":
            return [seen(message) for message in client.receive(32, order["seconds"]) or []]
        case "ack":
            client.ack(kept[order["message"]])
        case "hide":
            client.change_invisible_duration(kept[order["message"]], order["seconds"])
        case "close":
            client.shutdown()
        case verb:
            raise ValueError(f"no order is called {verb}")
    return True


def answer(order: Json) -> None:
    try:
        line = json.dumps({"id": order["id"], "result": carry_out(order)})
    except Exception:  # noqa: BLE001 - the test is told of every failure
        line = json.dumps({"id": order["id"], "error": f"{traceback.format_exc()}{complaints.getvalue()[-1000:]}"})
    with answering:
        print(line, flush=True)


for text in sys.stdin:
    threading.Thread(target=answer, args=[json.loads(text)]).start()
os._exit(0)
