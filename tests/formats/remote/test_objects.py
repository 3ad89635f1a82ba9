"""Objects that are read and written in place."""

import gzip
import os
import random
import socket
import threading
import traceback

import pytest

from tensorbind import errors
from tensorbind.formats.remote import (
    ObjectPath,
    _bucket_client,
    _object_streams,
    delete_objects,
    read_objects,
)

DATA = random.Random(0).randbytes(1_500_000)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(_bucket_client, "_PAUSES", (0, 0, 0))


@pytest.fixture
def small_pieces(bucket, monkeypatch):
    monkeypatch.setattr(_object_streams, "_UPLOAD_BYTES", 1 << 18)
    monkeypatch.setattr(_object_streams, "_PIECES_OF_A_SIZE", 2)
    bucket.least_piece = 1 << 18


def at(server, name):
    return ObjectPath.parse(server.url(name))


def test_any_range_is_read_as_from_a_file(bucket):
    bucket.files["a"], chance = DATA, random.Random(1)
    with at(bucket, "a").open() as file:
        assert file.read() == DATA
        assert len(bucket.requests) == 3
        for _ in range(10):
            start, size = chance.randrange(len(DATA) + 10), chance.randrange(400_000)
            file.seek(start)
            assert file.read(size) == DATA[start : start + size]
        file.seek(-5, os.SEEK_END)
        assert file.read() == DATA[-5:]


def test_odd_names_and_sizes(bucket, monkeypatch):
    monkeypatch.setattr("tensorbind.formats.remote._object_path.LONGEST_READ", 1000)
    contents = {"a b+c%41#1": b"1", "é/[x]?y&z": b"", "long": DATA[:5000]}
    paths = [at(bucket, "d") / name for name in contents]
    for path, data in zip(paths, contents.values(), strict=True):
        path.write_bytes(data)
    assert bucket.files == {f"d/{name}": data for name, data in contents.items()}
    assert at(bucket, "d").below().keys() == contents.keys()
    assert list(read_objects([at(bucket, "no"), *paths], 5000)) == [None, *contents.values()]
    assert list(read_objects(paths, 4999)) == [b"1", b"", 5000]
    delete_objects([*paths, at(bucket, "no")])
    assert not bucket.files


def test_an_object_that_is_stored_as_gzip_comes_as_stored(bucket):
    at(bucket, "a").write_bytes(gzip.compress(DATA, 1))
    bucket.validators = lambda data: {"Content-Encoding": "gzip"}
    assert gzip.decompress(at(bucket, "a").read_bytes()) == DATA


def test_two_versions_are_never_mixed(bucket):
    bucket.files["a"] = DATA
    with at(bucket, "a").open() as file:
        bucket.files["a"] = DATA[::-1]
        with pytest.raises(errors.AbortedError, match="was replaced"):
            file.read()


@pytest.mark.usefixtures("small_pieces")
def test_an_upload_is_sent_as_it_grows_but_appears_only_whole(bucket):
    bucket.files["a"] = b"old"
    for size in (1 << 19, len(DATA)):
        before = bucket.files["a"]
        with at(bucket, "a").create() as sink:
            for start in range(0, size, 1 << 16):
                sink.write(DATA[start : min(start + (1 << 16), size)])
            assert (sink.tell(), bucket.files["a"], len(bucket.uploads)) == (size, before, 1)
            sink.commit()
        assert bucket.files["a"] == DATA[:size]
    with at(bucket, "a").create() as sink:
        sink.write(DATA[::-1])
    assert (bucket.files, bucket.uploads) == ({"a": DATA}, {})


@pytest.mark.usefixtures("small_pieces")
def test_passing_faults_are_ridden_out(bucket):
    bucket.refusal = lambda request: len(bucket.requests) % 3 == 1 and 503
    with at(bucket, "a").create() as sink:
        sink.write(DATA)
        sink.commit()
    bucket.on_download = lambda request: 10 if len(bucket.downloads) == 1 else None
    assert at(bucket, "a").read_bytes() == DATA


@pytest.mark.long
def test_a_stall_is_tried_again_once(bucket, monkeypatch):
    monkeypatch.setenv("TENSORBIND_REMOTE_TIMEOUT", "1.5")
    bucket.files["a"], passed = b"1", threading.Event()
    assert at(bucket, "a").listed().size == 1
    bucket.on_download = lambda request: (len(bucket.downloads) == 1 and passed.wait(60)) or None
    assert at(bucket, "a").read_bytes() == b"1"
    passed.set()


def test_a_public_bucket_is_read_despite_bad_credentials(start):
    server = start("s3")
    server.files["a"] = b"1"
    server.refusal = lambda request: request.headers["Authorization"] and 403
    assert list(read_objects([at(server, "a")] * 3, 1)) == [b"1"] * 3


def test_credentials_that_are_mended_are_used(start, monkeypatch):
    server = start("s3")
    server.refusal = lambda request: "right" not in str(request.headers["Authorization"]) and 403
    with pytest.raises(errors.PermissionDeniedError, match="AWS_ACCESS_KEY_ID") as caught:
        at(server, "a").write_bytes(b"1")
    assert "dummy" not in "".join(traceback.format_exception(caught.value))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "right")
    at(server, "a").write_bytes(b"1")
    assert server.files == {"a": b"1"}


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_server_that_is_absent_or_silent(scheme, monkeypatch):
    path = ObjectPath.parse(f"{scheme}://bucket/a")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{port.getsockname()[1]}")
        with pytest.raises(errors.UnavailableError, match=f"cannot reach {path}"):
            path.listed()
        port.listen()
        monkeypatch.setenv("TENSORBIND_REMOTE_TIMEOUT", "0.1")
        with pytest.raises(errors.DeadlineExceededError, match="TENSORBIND_REMOTE_TIMEOUT"):
            path.listed()
