"""Django's built-in Redis cache, used directly, for sessions and for whole pages."""

import itertools

import django
import redis
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache
from django.http import HttpResponse
from django.test import RequestFactory
from django.views.decorators.cache import cache_page

from harness import REFUSES_UNRELATED_KEYS, UNRELATED_KEYS, URL, equal, eventually, raises, run

settings.configure(
    CACHES={"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": URL}},
    ALLOWED_HOSTS=["testserver"],
    SECRET_KEY="for this test only",
)
django.setup()


def single_values():
    cache.set("user", {"name": "Ada", "roles": {1, 2}})
    equal(cache.get("user"), {"name": "Ada", "roles": {1, 2}})
    equal(cache.add("user", "someone else"), False)
    equal(cache.get_or_set("count", 1), 1)
    equal((cache.incr("count", 5), cache.decr("count")), (6, 5))
    equal(cache.incr_version("count"), 2)
    equal((cache.get("count"), cache.get("count", version=2)), (None, 5))
    equal((cache.delete("user"), cache.has_key("user")), (True, False))


def touched_value_expires():
    cache.set("brief", "value", timeout=None)
    equal(cache.touch("brief", 1), True)
    eventually(lambda: cache.get("brief"), None)


def get_many_delete_many_and_clear_take_any_keys():
    for key in UNRELATED_KEYS:
        cache.set(key, key)
    cache.delete_many(UNRELATED_KEYS[:10])
    equal(cache.get_many(UNRELATED_KEYS), {key: key for key in UNRELATED_KEYS[10:]})
    cache.clear()
    equal(cache.get_many(UNRELATED_KEYS), {})


def set_many_over_unrelated_keys():
    values = {key: [key] for key in UNRELATED_KEYS}
    if REFUSES_UNRELATED_KEYS:
        with raises(redis.ResponseError, "split_transactions"):
            cache.set_many(values)
        equal(cache.get_many(values), {})
        return
    equal(cache.set_many(values, timeout=3600), [])
    equal(cache.get_many(values), values)
    with redis.from_url(URL) as raw:
        equal([key for key in values if not 0 < raw.ttl(cache.make_key(key)) <= 3600], [])


def session_is_stored_and_ended():
    session = SessionStore()
    session["user"] = "Ada"
    session.save()
    key = session.session_key
    equal(SessionStore(key).get("user"), "Ada")
    session.flush()
    equal(SessionStore(key).get("user"), None)


def page_is_rendered_once():
    renderings = itertools.count(1)
    view = cache_page(3600)(lambda request: HttpResponse(str(next(renderings))))
    equal([view(RequestFactory().get(path)).content for path in ("/a", "/b", "/a")], [b"1", b"2", b"1"])


run(
    f"Django {django.__version__}",
    [
        single_values,
        touched_value_expires,
        get_many_delete_many_and_clear_take_any_keys,
        set_many_over_unrelated_keys,
        session_is_stored_and_ended,
        page_is_rendered_once,
    ],
    before_each=cache.clear,
)
