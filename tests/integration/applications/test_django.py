"""Django's own Redis cache backend, which writes to the first server and reads from the others."""

import django
import pytest
from django.conf import settings
from django.core.cache import cache
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import path
from django.views.decorators.cache import cache_page

from applications.running import url
from nodes import wait_until

settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    SESSION_CACHE_ALIAS="sessions",
    USE_TZ=False,
    TIME_ZONE=None,
)
django.setup()


def visit(request):
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(str(request.session["visits"]))


def log_out(request):
    request.session.flush()
    return HttpResponse()


@cache_page(100)
def page(request):
    return HttpResponse(request.headers["X-Text"])


urlpatterns = [path("visit", visit), path("log-out", log_out), path("page", page)]


@pytest.fixture(autouse=True)
def caches(primary, replica):
    """Sessions are read back at once, so they stay off the replica, as they must with Redis."""
    backend = {"BACKEND": "django.core.cache.backends.redis.RedisCache"}
    default, sessions = {"LOCATION": [url(primary), url(replica)]}, {"LOCATION": url(primary, 1)}
    with override_settings(CACHES={"default": backend | default, "sessions": backend | sessions}):
        yield


def test_the_cache_reads_from_the_replica(primary, replica):
    cache.set_many({"user": {"name": "Zoë"}, "count": 1, "brief": True}, timeout=100)
    assert cache.add("new", b"\0") and not cache.add("new", b"other")
    assert cache.incr("count", 4) == 5
    replica.catch_up(primary)
    hits = primary.info()["keyspace_hits"]
    assert cache.get_many(["user", "count", "new", "absent"]) == {"user": {"name": "Zoë"}, "count": 5, "new": b"\0"}
    assert (primary.info()["keyspace_hits"], replica.info()["keyspace_hits"]) == (hits, 3)

    assert cache.touch("brief", 1) and cache.delete("user")
    wait_until(lambda: not cache.has_key("brief"), "the key to expire")
    cache.clear()
    replica.catch_up(primary)
    assert cache.get("count") is None


def test_a_cached_page_is_served_again(primary, replica):
    assert Client().get("/page", headers={"X-Text": "first"}).content == b"first"
    replica.catch_up(primary)
    assert Client().get("/page", headers={"X-Text": "second"}).content == b"first"


def test_sessions_are_kept_apart_and_replicated(primary, replica):
    one, other = Client(), Client()
    assert [browser.get("/visit").content for browser in (one, one, other, one)] == [b"1", b"2", b"1", b"3"]
    one.get("/log-out")
    replica.catch_up(primary)
    copy = replica.client(db=1)
    [key] = copy.keys()
    assert key.decode().endswith(other.cookies["sessionid"].value) and copy.ttl(key) > 0
    assert one.get("/visit").content == b"1"
