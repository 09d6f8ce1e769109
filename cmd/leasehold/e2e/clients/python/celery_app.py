"""The Celery application that celery_tasks.py and its worker both load."""

from celery import Celery

from harness import SHARDED, URL

# Celery has no safe default for checking a certificate, so the URL must ask for it.
url = URL + "?ssl_cert_reqs=required" if URL.startswith("rediss:") else URL
app = Celery("celery_app", broker=url, backend=url)
if SHARDED:
    # Celery pops several lists at once and uses transactions, so all its keys need one hash tag.
    app.conf.broker_transport_options = {"global_keyprefix": "{celery}"}
    app.conf.result_backend_transport_options = {"global_keyprefix": "{celery}"}


@app.task
def add(a, b):
    return a + b


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def divide(a, b):
    return a / b


@app.task(bind=True)
def succeed_on_retry(self):
    if self.request.retries == 0:
        raise self.retry(countdown=0.1)
    return self.request.retries
