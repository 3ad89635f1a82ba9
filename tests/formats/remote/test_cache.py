import fcntl
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tensorbind import errors
from tests.formats.remote.fetching import content, copies, fetched, guarded, names, refusal
from tests.formats.remote.servers import http_date
from tests.support import run_python

pytestmark = pytest.mark.slow

FETCH = guarded("""
    from tensorbind.formats import model_source
    source = model_source(sys.argv[1]).local()
    print(source.path, len(source.path.read_bytes()))
""")
LARGE = bytes(range(256)) * 2048


def start_fetch(url):
    return subprocess.Popen([sys.executable, "-c", FETCH, url], stdout=subprocess.PIPE, text=True)


def test_a_file_is_downloaded_again_only_when_it_changes(server, cache):
    url = server.url("a/model.h5")
    for data in (b"first", b"other", b"a longer one"):
        server.files["a/model.h5"] = data
        assert content(url) == content(url) == data
        assert len(copies(cache)) == 1
    assert len(server.downloads) == 3
    assert cache.stat().st_mode & 0o777 == 0o700


def test_only_a_folders_changed_files_are_downloaded(bucket):
    bucket.files = {f"m/{name}": b"1" for name in ("saved_model.pb", "assets/a", "assets/b")}
    fetched(bucket.url("m"))
    bucket.files["m/assets/a"], bucket.downloads = b"2", []
    del bucket.files["m/assets/b"]
    assert names(bucket.url("m")) == ["assets/a", "saved_model.pb"]
    assert bucket.downloads == ["m/assets/a"]


def test_a_time_tells_a_change_once_it_has_passed(web):
    url, web.files["m"] = web.url("m"), b"first"
    web.validators = lambda data: {"Last-Modified": http_date(1e9)}
    assert content(url) == content(url) == b"first"
    assert len(web.downloads) == 1
    web.validators = lambda data: {"Last-Modified": http_date(time.time() + 100)}
    for data in (b"other", b"third"):
        web.files["m"] = data
        assert content(url) == data


@pytest.mark.parametrize("has_lengths", [True, False])
def test_a_server_that_tells_nothing_is_downloaded_from_each_time(web, has_lengths):
    url, web.files["m"] = web.url("m"), b"first"
    web.validators, web.has_lengths = lambda data: {}, has_lengths
    assert fetched(url).path == fetched(url).path
    assert len(web.downloads) == 2
    web.files["m"] = b"other"
    assert content(url) == b"other"


def test_a_tag_that_changes_at_each_request_is_borne(web):
    web.files["m"], web.validators = b"same", lambda data: {"ETag": os.urandom(4).hex()}
    assert content(web.url("m")) == content(web.url("m")) == b"same"


def test_a_truncated_download_is_never_used(server, cache):
    url, server.files["m"] = server.url("m"), LARGE
    server.on_download = lambda request: 1000
    assert "cut short" in refusal(url, errors.DataLossError)
    assert not copies(cache)
    limits = [1000]
    server.on_download = lambda request: limits.pop() if limits else None
    assert content(url) == LARGE


def test_a_download_that_ends_early_and_quietly_is_noticed(web):
    def without_length(request):
        web.has_lengths = request.command == "HEAD"

    web.files["m"], web.refusal, web.on_download = LARGE, without_length, lambda request: 1000
    assert "cut short" in refusal(web.url("m"), errors.DataLossError)


def test_a_killed_download_is_cleared_away(web, cache):
    began, web.files["m"] = threading.Event(), LARGE

    def stall(request):
        request.send(200, LARGE, limit=100_000)
        began.set()
        web.stopped.wait()

    web.on_download = stall
    with start_fetch(web.url("m")) as child:
        assert began.wait(120)
        child.kill()
    assert len(copies(cache)) == 1
    web.on_download = lambda request: None
    assert content(web.url("m")) == LARGE
    assert len(copies(cache)) == 1
    assert not list(cache.glob("*/*/partial"))


def test_two_uploads_are_not_mixed(bucket):
    def upload(data):
        bucket.files = {"m/saved_model.pb": data, "m/variables/v": data}

    upload(b"1")
    bucket.on_download = lambda request: upload(b"2")
    source = fetched(bucket.url("m"))
    assert {(source.path / name).read_bytes() for name in ("saved_model.pb", "variables/v")} == {
        b"2"
    }
    upload(b"00000000")
    bucket.on_download = lambda request: upload(os.urandom(8))
    assert "kept changing" in refusal(bucket.url("m"), errors.AbortedError)


def test_processes_and_threads_share_one_download(web):
    web.files["m"] = LARGE
    children = [start_fetch(web.url("m")) for _ in range(2)]
    web.on_download = lambda request: time.sleep(0.5)
    with ThreadPoolExecutor(4) as pool:
        (path,) = {source.path for source in pool.map(fetched, [web.url("m")] * 4)}
    assert {child.communicate()[0] for child in children} == {f"{path} {len(LARGE)}\n"}
    assert web.downloads == ["m"]


def test_a_copy_in_use_outlasts_another_process_update(web, cache):
    url, web.files["m"] = web.url("m"), b"first"
    held = fetched(url)
    web.files["m"] = b"other"
    run_python(FETCH, url)
    assert held.path.read_bytes() == b"first"
    del held
    assert content(url) == b"other"
    assert len(copies(cache)) == 1


def test_a_source_that_is_long_unused_is_dropped(web, cache):
    web.files = dict.fromkeys(("unused", "open", "new"), b"1")
    unused, held = fetched(web.url("unused")).path, fetched(web.url("open"))
    for lock in cache.glob("*/lock"):
        os.utime(lock, (0, 0))
    fetched(web.url("new"))
    assert not unused.exists()
    assert held.path.exists()
    assert len(list(cache.iterdir())) == 2


@pytest.mark.parametrize("damage", ["change", "delete", "{", "[1, 2, 3]", '["x", "", {}]'])
def test_a_damaged_cache_is_mended(web, cache, damage):
    web.files["m"] = b"first"
    path = fetched(web.url("m")).path
    if damage == "change":
        path.write_bytes(b"fir")
    elif damage == "delete":
        path.unlink()
    else:
        next(cache.glob("*/current.json")).write_text(damage)
    assert content(web.url("m")) == b"first"


@pytest.mark.parametrize("outage", ["stopped", "busy", "silent"])
def test_the_copy_serves_when_the_source_cannot_be_reached(server, outage, monkeypatch):
    server.files = {"m": b"first", "never": b"1"}
    fetched(server.url("m"))
    monkeypatch.setattr("tensorbind.formats.remote._fetch._PAUSES", ())
    if outage == "stopped":
        server.stop()
    elif outage == "busy":
        server.refusal = lambda request: 503
    else:
        monkeypatch.setenv("TENSORBIND_REMOTE_TIMEOUT", "0.3")
        server.refusal = lambda request: server.stopped.wait() and 503
    with pytest.warns(errors.TensorbindWarning, match="cannot reach .*/m: .*using the copy"):
        assert content(server.url("m")) == b"first"
    kind = errors.DeadlineExceededError if outage == "silent" else errors.UnavailableError
    assert server.url("never") in refusal(server.url("never"), kind)


def test_the_copy_does_not_serve_for_what_is_forbidden_or_gone(server, cache):
    url, server.files["m"] = server.url("m"), b"first"
    fetched(url)
    server.refusal = lambda request: 403
    assert "refused" in refusal(url, errors.PermissionDeniedError)
    server.refusal, server.files = lambda request: None, {}
    assert f"{url} does not exist" in refusal(url, errors.PathNotFoundError)
    assert not copies(cache)


def test_the_copy_does_not_serve_once_it_is_known_to_be_old(web):
    web.files["m"] = b"first"
    fetched(web.url("m"))
    web.files["m"], web.refusal = b"other", lambda request: request.command == "GET" and 503
    refusal(web.url("m"), errors.UnavailableError)


def test_a_bucket_on_another_server_is_another_source(start):
    first = start("s3")
    first.files["m"] = b"first"
    fetched(first.url("m"))
    start("s3").stop()
    refusal(first.url("m"), errors.UnavailableError)


@pytest.mark.long
def test_a_stuck_process_is_not_waited_for_forever(web, cache, monkeypatch):
    web.files["m"] = b"first"
    fetched(web.url("m"))
    monkeypatch.setenv("TENSORBIND_REMOTE_TIMEOUT", "0.1")
    with next(cache.glob("*/lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another process" in refusal(web.url("m"), errors.DeadlineExceededError)


def test_where_the_cache_is(web, tmp_path, monkeypatch):
    web.files["m"] = b"1"
    monkeypatch.delenv("TENSORBIND_CACHE")
    for given, expected in (("", "home/.cache"), (tmp_path / "xdg", "xdg")):
        monkeypatch.setenv("XDG_CACHE_HOME", str(given))
        assert fetched(web.url("m")).path.is_relative_to(tmp_path / expected / "tensorbind")
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert "set TENSORBIND_CACHE" in refusal(web.url("m"), errors.TensorbindError)


@pytest.mark.parametrize("schemes", ["http", pytest.param("s3 gs", marks=pytest.mark.long)])
def test_a_forked_child_fetches_too(start, schemes):
    servers = list(map(start, schemes.split()))
    for server in servers:
        server.files["m"] = b"first"
    program = """
        import os, signal
        from tensorbind.formats import model_source
        def fetch():
            return [model_source(url).local() for url in sys.argv[1:]]
        held = fetch()
        if os.fork() == 0:
            signal.alarm(100)
            print(*(each.path.read_text() for each in fetch()))
            sys.exit(len(loopback.attempts))
        assert os.wait()[1] == 0 and fetch() == held
    """
    urls = [server.url("m") for server in servers]
    done = run_python(guarded(program), *urls, env={"PYTHONWARNINGS": "ignore:This process"})
    assert (done.stdout.split(), done.stderr) == (["first"] * len(urls), "")
