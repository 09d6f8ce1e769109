"""The jobs that RQ's worker imports."""

import rq


def add(a, b):
    return a + b


def divide(a, b):
    return a / b


def name_of_queue():
    return rq.get_current_job().origin


def succeed_on_retry():
    job = rq.get_current_job()
    attempt = job.connection.incr(f"attempts:{job.id}")
    if attempt == 1:
        raise RuntimeError("the first attempt fails")
    return attempt
