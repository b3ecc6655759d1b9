"""A Celery task queue: a worker in one process, and its caller in another.

Arguments: a URL, then `--rabbitmq` to leave out what only Kerolox does.
"""

import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from celery import Celery, Task, chain
from stage import PATIENCE_S, equal, raises

if __name__ == "__main__":
    os.environ |= {"CELERY_BROKER_URL": sys.argv[1], "TASK_QUEUE": f"test.{secrets.token_hex(6)}"}

app = Celery("tasks", backend="rpc://")
app.conf.task_default_queue = os.environ["TASK_QUEUE"]


@app.task
def add(left: int, right: int) -> int:
    return left + right


@app.task
def fail() -> None:
    raise ValueError("as planned")


@app.task(bind=True)
def succeed_at_the_third_try(self: Task) -> int:
    if self.request.retries < 2:
        raise self.retry(countdown=0.1)
    return self.request.retries


@app.task(bind=True, acks_late=True)
def kill_the_first_worker(self: Task) -> str:
    if not self.request.delivery_info["redelivered"]:
        os._exit(1)
    return "redelivered"


def start_worker(cleanup: ExitStack) -> subprocess.Popen[bytes]:
    """Its pool is of threads, so that there is only one process to lose. It holds 4 tasks at a time."""
    celery = ["setpriv", "--pdeathsig=KILL", sys.executable, "-B", "-m", "celery", "--app=tasks", "--quiet"]
    options = ["--pool=threads", "--concurrency=1", "--task-events", f"--hostname={app.conf.task_default_queue}@test"]
    worker = cleanup.enter_context(subprocess.Popen([*celery, "worker", *options], cwd=Path(__file__).parent))
    cleanup.callback(worker.kill)
    return worker


def main(cleanup: ExitStack) -> None:
    worker = start_worker(cleanup)
    equal([it.get(PATIENCE_S) for it in [add.delay(number, 1) for number in range(20)]], list(range(1, 21)))
    equal(chain(add.s(1, 2), add.s(3))().get(PATIENCE_S), 6)
    with raises(ValueError, "as planned"):
        fail.delay().get(PATIENCE_S)
    equal(succeed_at_the_third_try.delay().get(PATIENCE_S), 2)

    since = time.monotonic()
    equal(add.apply_async([1, 1], countdown=1).get(PATIENCE_S), 2)
    assert time.monotonic() - since > 0.95

    name = f"{app.conf.task_default_queue}@test"
    equal(app.control.ping([name], timeout=PATIENCE_S), [{name: {"ok": "pong"}}])

    result = kill_the_first_worker.delay()
    equal(worker.wait(PATIENCE_S), 1)
    worker = start_worker(cleanup)
    equal(result.get(PATIENCE_S), "redelivered")

    # The worker holds scheduled tasks unacknowledged, and raises its prefetch limit to see past them.
    # RabbitMQ 4 does not apply that to a running consumer, so there the worker would stall.
    if "--rabbitmq" not in sys.argv:
        for _ in range(8):
            add.apply_async([0, 0], countdown=600)
        equal(add.delay(2, 2).get(PATIENCE_S), 4)

    app.control.shutdown([name])
    equal(worker.wait(PATIENCE_S), 0)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
