"""RQ with two queues, and a real worker process that has its scheduler."""

import datetime
import re

import redis
import rq
from rq.command import send_shutdown_command

from harness import PATIENCE, URL, equal, eventually, run, worker_process
from rq_app import add, divide, name_of_queue, succeed_on_retry

WORKER = "worker-under-test"

connection = redis.from_url(URL)
urgent, ordinary = rq.Queue("urgent", connection=connection), rq.Queue("default", connection=connection)


def returns(job, want):
    eventually(job.get_status, "finished")
    equal(job.return_value(), want)


def jobs_run_from_both_queues():
    jobs = [(queue.enqueue(name_of_queue), queue.name) for _ in range(5) for queue in (urgent, ordinary)]
    for job, name in jobs:
        returns(job, name)
    equal((urgent.finished_job_registry.count, ordinary.finished_job_registry.count), (5, 5))


def failure_is_recorded():
    job = ordinary.enqueue(divide, 1, 0)
    eventually(job.get_status, "failed")
    equal(ordinary.failed_job_registry.get_job_ids(), [job.id])
    equal("ZeroDivisionError" in job.latest_result().exc_string, True)


def job_is_retried():
    returns(ordinary.enqueue(succeed_on_retry, retry=rq.Retry(max=1)), 2)


def scheduled_job_runs_and_releases_one_that_depends_on_it():
    first = ordinary.enqueue_in(datetime.timedelta(seconds=1), add, 1, 2)
    second = urgent.enqueue(add, 3, 4, depends_on=first)
    returns(first, 3)
    returns(second, 7)


def worker_is_listed_with_its_address():
    (listed,) = rq.Worker.all(connection=connection)
    equal((listed.name, listed.queue_names()), (WORKER, ["urgent", "default"]))
    # The worker finds its address by CLIENT SETNAME and CLIENT LIST.
    equal(listed.ip_address.split(":")[0], "127.0.0.1")


def worker_shuts_down_on_request_having_met_no_trouble():
    send_shutdown_command(connection, WORKER)
    equal(worker.wait(PATIENCE), 0)
    # A worker hides a broken connection by reconnecting, so its log is the only witness.
    log.seek(0)
    equal(re.findall(r".*(?:Warning|redis\.exceptions|Could not connect).*", log.read()), [])


with worker_process("rq.cli", "worker", "--url", URL, "--name", WORKER, "--with-scheduler", "urgent", "default") as (worker, log):
    run(
        f"RQ {rq.VERSION}",
        [
            jobs_run_from_both_queues,
            failure_is_recorded,
            job_is_retried,
            scheduled_job_runs_and_releases_one_that_depends_on_it,
            worker_is_listed_with_its_address,
            worker_shuts_down_on_request_having_met_no_trouble,
        ],
    )
