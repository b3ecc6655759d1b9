"""What the pika scenarios share, and the runner that plays them all at once."""

import secrets
import ssl
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import AMQPError, ChannelClosedByBroker, ConnectionClosedByBroker

PATIENCE_S = 60
# How long to watch for what must not happen. A slow machine can only make that check pass.
QUIET_S = 0.3
# A time to live that no run outlasts.
LONG_MS = 3_600_000


@dataclass
class Message:
    method: Any
    properties: pika.BasicProperties
    body: bytes

    @property
    def tag(self) -> int:
        return self.method.delivery_tag

    @property
    def headers(self) -> dict[str, Any]:
        return self.properties.headers or {}


def equal(actual: object, expected: object) -> None:
    assert actual == expected, f"expected {expected!r:.2000}, and got {actual!r:.2000}"


def texts(messages: list[Message]) -> list[str]:
    return [it.body.decode() for it in messages]


def x(**arguments: object) -> dict[str, object]:
    """`x(max_length=1)` is `{"x-max-length": 1}`."""
    return {f"x-{name.replace('_', '-')}": value for name, value in arguments.items()}


def dead_letters_to(queue: str) -> dict[str, object]:
    return x(dead_letter_exchange="", dead_letter_routing_key=queue)


class Stage:
    """A connection with a channel in confirm mode, so that a message is in its queues once `publish` returns."""

    def __init__(self, url: str, **settings: object) -> None:
        self.url = url
        self.others: list[Stage] = []
        parameters = pika.URLParameters(url)
        parameters.socket_timeout = parameters.stack_timeout = PATIENCE_S
        if parameters.ssl_options:
            # It trusts SSL_CERT_FILE. The harness's certificates lack extensions that strict checking wants.
            parameters.ssl_options.context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        for name, value in settings.items():
            setattr(parameters, name, value)
        self.connection = pika.BlockingConnection(parameters)
        self.reopen()

    def reopen(self) -> None:
        """Replaces the channel. Closing it requeues what it held."""
        if hasattr(self, "channel") and self.channel.is_open:
            self.channel.close()
        self.channel: BlockingChannel = self.connection.channel()
        self.channel.confirm_delivery()

    def another(self, **settings: object) -> Stage:
        self.others.append(Stage(self.url, **settings))
        return self.others[-1]

    def close(self) -> None:
        for stage in [*self.others, self]:
            with suppress(AMQPError):
                stage.connection.close()

    @staticmethod
    def name() -> str:
        """Unused, even on a broker that has seen earlier runs."""
        return f"test.{secrets.token_hex(6)}"

    def queue(self, arguments: dict[str, object] | None = None, name: str | None = None) -> str:
        return self.channel.queue_declare(name or self.name(), durable=True, arguments=arguments).method.queue

    def exchange(self, kind: str, **options: Any) -> str:
        name = self.name()
        self.channel.exchange_declare(name, kind, **options)
        return name

    def bound(self, exchange: str, key: str = "", arguments: dict[str, object] | None = None) -> str:
        """A new queue with one binding."""
        queue = self.queue()
        self.channel.queue_bind(queue, exchange, key, arguments)
        return queue

    def publish(self, exchange: str, key: str, body: str | bytes, **properties: Any) -> None:
        self.channel.basic_publish(exchange, key, body, pika.BasicProperties(**{"delivery_mode": 2} | properties))

    def fill(self, queue: str, bodies: str | list[str]) -> str:
        """A string stands for one message per letter."""
        for body in bodies:
            self.publish("", queue, body)
        return queue

    def until(self, what: str, holds: Callable[[], object]) -> None:
        deadline, pause_s = time.monotonic() + PATIENCE_S, 0.01
        while not holds():
            assert time.monotonic() < deadline, f"gave up waiting until {what}"
            self.connection.process_data_events(pause_s)
            pause_s = min(pause_s * 1.5, 0.25)

    def depth(self, queue: str) -> int:
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def await_depth(self, queue: str, count: int) -> None:
        self.until(f"{queue} has {count} ready", lambda: self.depth(queue) == count)

    def exists(self, *, queue: str = "", exchange: str = "") -> bool:
        channel = self.connection.channel()
        try:
            if queue:
                channel.queue_declare(queue, passive=True)
            else:
                channel.exchange_declare(exchange, passive=True)
        except ChannelClosedByBroker as refusal:
            assert refusal.reply_code in (404, 405), refusal
            return refusal.reply_code == 405
        channel.close()
        return True

    def get(self, queue: str, *, auto_ack: bool = False) -> Message:
        found: list[Message] = []

        def is_there() -> bool:
            found[:] = [Message(*self.channel.basic_get(queue, auto_ack))]
            return found[0].method is not None

        self.until(f"{queue} has a message", is_there)
        return found[0]

    def take(self, queue: str, count: int) -> list[Message]:
        """Empties a queue that holds exactly so many, or soon will."""
        messages = [self.get(queue, auto_ack=True) for _ in range(count)]
        extra = self.channel.basic_get(queue, auto_ack=True)
        assert extra[0] is None, f"{extra} came after {[it.body[:20] for it in messages]}"
        return messages

    def holds(self, queue: str, bodies: str | list[str]) -> list[Message]:
        messages = self.take(queue, len(bodies))
        equal(texts(messages), list(bodies))
        return messages

    def consume(self, queue: str, channel: BlockingChannel | None = None, **options: Any) -> list[Message]:
        """The list grows while this connection waits for something."""
        inbox: list[Message] = []
        (channel or self.channel).basic_consume(queue, lambda _, *parts: inbox.append(Message(*parts)), **options)
        return inbox

    def receives(self, inbox: list[Message], bodies: str | list[str]) -> None:
        """Waits until the inbox has these, and checks that no more follow."""
        self.until(f"{bodies!r:.200} have come", lambda: len(inbox) >= len(bodies))
        self.connection.sleep(QUIET_S)
        equal(texts(inbox), list(bodies))

    @contextmanager
    def refused(self, code: int, *phrases: str) -> Iterator[BlockingChannel]:
        """A fresh channel that the broker must close, while the connection lives on."""
        channel = self.connection.channel()
        with self._closes(ChannelClosedByBroker, code, phrases):
            yield channel
            self.until("the channel closes", lambda: channel.basic_qos())
        self.channel.basic_qos()

    @contextmanager
    def disconnected(self, code: int, *phrases: str) -> Iterator[BlockingChannel]:
        """A channel on a fresh connection that the broker must close."""
        other = self.another()
        with self._closes(ConnectionClosedByBroker, code, phrases):
            yield other.channel
            other.until("the connection closes", lambda: False)

    @staticmethod
    @contextmanager
    def _closes(kind: type[AMQPError], code: int, phrases: tuple[str, ...]) -> Iterator[None]:
        try:
            yield
        except kind as refusal:
            is_expected = refusal.reply_code == code and all(it in refusal.reply_text for it in phrases)
            assert is_expected, f"expected {code} with {phrases}, and got {refusal}"


class Pipeline:
    """Publishes with confirms, but does not wait for each as a blocking channel does."""

    def __init__(self, stage: Stage, on_ack: Callable[[str], object]) -> None:
        self.on_ack, self.sent = on_ack, 0
        self.pending: dict[int, str] = {}
        self.channel = stage.connection.channel()._impl
        self.channel.confirm_delivery(self._settle)

    def publish(self, exchange: str, key: str, label: str, padding_bytes: int = 0) -> None:
        self.sent += 1
        self.pending[self.sent] = label
        self.channel.basic_publish(exchange, key, label + " " * padding_bytes, pika.BasicProperties(delivery_mode=2))

    def _settle(self, frame: pika.frame.Method) -> None:
        method = frame.method
        assert method.delivery_tag in self.pending, f"{method} confirms nothing that is pending"
        tags = [it for it in self.pending if it <= method.delivery_tag] if method.multiple else [method.delivery_tag]
        for label in map(self.pending.pop, tags):
            if isinstance(method, pika.spec.Basic.Ack):
                self.on_ack(label)


@contextmanager
def raises(kind: type[Exception], phrase: str = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert phrase in repr(error), f"{error!r} lacks {phrase!r}"
    else:
        raise AssertionError(f"there was no {kind.__name__}")


type Scenario = Callable[[Stage], None]


def scenarios_of(module: ModuleType) -> dict[str, Scenario]:
    """Its own public functions."""
    return {
        f"{module.__name__}.{name}": value
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
    }


def play(url: str, scenarios: dict[str, Scenario]) -> None:
    """Gives each a thread and a connection, and exits with 1 if any fails or hangs."""
    passed: set[str] = set()

    def play_one(name: str) -> None:
        stage = Stage(url)
        scenarios[name](stage)
        stage.close()
        passed.add(name)

    def report(failure: threading.ExceptHookArgs) -> None:
        # In one write, so that two reports do not interleave.
        sys.stderr.write(f"--- {failure.thread.name}\n{''.join(traceback.format_exception(failure.exc_value))}")

    threading.excepthook = report
    threads = [threading.Thread(target=play_one, args=[name], name=name, daemon=True) for name in scenarios]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + 3 * PATIENCE_S
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
        if frame := sys._current_frames().get(thread.ident) if thread.is_alive() else None:
            print(f"{thread.name} hangs:\n{''.join(traceback.format_stack(frame))}", file=sys.stderr)
    for name in sorted(scenarios.keys() - passed):
        print(f"FAILED {name}")
    print(f"{len(passed)} of {len(scenarios)} scenarios passed")
    sys.exit(0 if passed and len(passed) == len(scenarios) else 1)
