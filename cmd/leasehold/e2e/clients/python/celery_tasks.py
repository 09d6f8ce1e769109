"""Celery with one tenant as broker and result backend, and a real worker process."""

import re

import celery

from celery_app import add, app, divide, succeed_on_retry, total
from harness import PATIENCE, equal, eventually, raises, run, worker_process

WORKER = "worker@test"


def tasks_return_results():
    results = [add.delay(i, i) for i in range(20)]
    equal([result.get(PATIENCE) for result in results], [2 * i for i in range(20)])


def failure_reaches_the_caller():
    with raises(ZeroDivisionError):
        divide.delay(1, 0).get(PATIENCE)


def task_is_retried_after_a_countdown():
    equal(succeed_on_retry.delay().get(PATIENCE), 1)


def chain_group_and_chord_complete():
    equal((add.s(1, 2) | add.s(3))().get(PATIENCE), 6)
    equal(celery.group(add.s(i, 1) for i in range(5))().get(PATIENCE), [1, 2, 3, 4, 5])
    equal(celery.chord(add.s(i, 1) for i in range(5))(total.s()).get(PATIENCE), 15)


def ten_thousand_tasks_wait_while_others_run():
    with app.producer_or_acquire() as producer:
        for i in range(10_000):
            add.apply_async((i, i), queue="backlog", producer=producer, ignore_result=True)
    equal(add.delay(1, 2).get(PATIENCE), 3)
    with app.connection_for_write() as connection:
        channel = connection.default_channel
        # This takes a lock, which it gives back with a script.
        channel.qos.restore_visible(interval=1)
        equal(channel.queue_purge("backlog"), 10_000)


def worker_answers_a_control_ping():
    # A broadcast is lost on a worker that has not subscribed yet.
    eventually(lambda: app.control.ping([WORKER]), [{WORKER: {"ok": "pong"}}])


def worker_shuts_down_on_request_having_met_no_trouble():
    app.control.shutdown([WORKER])
    equal(worker.wait(PATIENCE), 0)
    # A worker hides a broken connection by reconnecting, so its log is the only witness.
    log.seek(0)
    complaints = re.findall(r": (?:WARNING|ERROR|CRITICAL)/.*", log.read())
    equal([line for line in complaints if not re.search("ZeroDivisionError|Got shutdown from remote", line)], [])


with worker_process("celery", "--app", "celery_app", "worker", "--concurrency", "2", "--hostname", WORKER) as (worker, log):
    run(
        f"Celery {celery.__version__}",
        [
            tasks_return_results,
            failure_reaches_the_caller,
            task_is_retried_after_a_countdown,
            chain_group_and_chord_complete,
            ten_thousand_tasks_wait_while_others_run,
            worker_answers_a_control_ping,
            worker_shuts_down_on_request_having_met_no_trouble,
        ],
    )
