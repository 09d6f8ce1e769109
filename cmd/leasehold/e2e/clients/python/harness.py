"""What the Python programs share: the tenant's settings, and ways to check results."""

import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile
import time

URL = os.environ["REDIS_URL"]
SHARDED = os.environ["TENANT_MODE"] == "sharded"
REFUSES_UNRELATED_KEYS = SHARDED and os.environ["SPLIT_TRANSACTIONS"] != "true"
MAXMEMORY_POLICY = {"none": "noeviction", "lru": "allkeys-lru", "volatile-lru": "volatile-lru"}[os.environ["TENANT_EVICTION"]]

# Seconds to wait for what should be quick, on a machine that may be busy.
PATIENCE = 30

# Enough keys without a hash tag to reach every node of a sharded tenant.
UNRELATED_KEYS = [f"key:{i:02}" for i in range(30)]


def equal(got, want):
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def eventually(read, want):
    deadline = time.monotonic() + PATIENCE
    while (got := read()) != want and time.monotonic() < deadline:
        time.sleep(0.01)
    equal(got, want)


@contextlib.contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        if text not in str(error):
            raise
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


@contextlib.contextmanager
def worker_process(module, *arguments):
    """Runs a module as a worker, and yields its process and its log. A failure prints the log."""
    with tempfile.TemporaryFile("a+") as log:
        worker = subprocess.Popen([sys.executable, "-m", module, *arguments], cwd=pathlib.Path(__file__).parent, stdout=log, stderr=log)
        try:
            yield worker, log
        except BaseException:
            log.seek(0)
            print("the worker's log:", log.read(), sep="\n", file=sys.stderr)
            raise
        finally:
            # SIGTERM comes first, so that the worker takes its own children with it.
            worker.terminate()
            try:
                worker.wait(10)
            finally:
                worker.kill()


def run(title, checks, before_each=None):
    print(title)
    for check in checks:
        if before_each:
            before_each()
        check()
        print("ok", check.__name__)
    print("all checks passed")
