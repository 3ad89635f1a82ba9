"""`predict` with its files in a bucket, on a server on loopback, against the same on a disk."""

import gzip
import io
import json
import sys
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorbind as tb
from tensorbind import errors
from tensorbind.batch import Predictor, RowError, predict
from tensorbind.batch._jobs import _job, _lease, _task
from tensorbind.batch._jobs._bucket_work import BucketWorkFolder
from tensorbind.batch._jobs._part_folder import RECORD
from tensorbind.batch._reading import ReadOptions, input_files, located, partitions, read_files
from tensorbind.formats.remote import ObjectPath
from tests.batch.support import echo, example_echo, scored, write
from tests.batch.test_reading_binary import example, framed
from tests.batch.test_spark_folders import LEFTOVERS
from tests.formats.remote.conftest import bucket, cache, start  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_empty_folder")
WORK = ".out.csv.work"


@pytest.fixture
def s3(start):  # noqa: F811
    server = start("s3")
    server.page_size = 1000
    return server


@pytest.fixture
def either(bucket):  # noqa: F811
    return bucket


@pytest.fixture(scope="module")
def doubler(tmp_path_factory):
    path = tmp_path_factory.mktemp("doubler") / "model"
    tb.save(path, tb.function(lambda x: {"y": x * 2}).trace(x=tb.Spec(tb.Float32, [None])))
    return path


@pytest.fixture
def brief_lease(monkeypatch):
    monkeypatch.setattr(_lease, "RENEWAL_SECONDS", 0.05)
    monkeypatch.setattr(_lease, "PATIENCE_SECONDS", 0.2)


def both(server, name, content):
    server.files[name] = Path(write(name, content)).read_bytes()


def tables(server, count=4):
    for at in range(count):
        both(server, f"in/{at}.csv", f"id,x\n-a{at},{at}\n" + "b,oops\n" * (at == 1))
    return server.url("in")


def written(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def test_every_format_is_cut_and_read_as_on_a_disk(s3):
    numbers = np.arange(3000)
    text = "id,x\n" + "".join(f'"a\n{n}",{n}\n' for n in numbers)
    rows = [{"x": n} for n in range(3000)]
    records = framed([example(x=[n]) for n in range(1000)])
    table = pa.table({"x": numbers})
    contents = {
        "a.csv": text,
        "a.csv.gz": gzip.compress(text.encode()),
        "a.jsonl": "\n".join(map(json.dumps, rows)),
        "a.json": json.dumps(rows),
        "a.parquet": written(lambda file: pq.write_table(table, file, row_group_size=1000)),
        "a.npy": written(np.save, numbers),
        "a.npz": written(np.savez_compressed, x=numbers),
        "a.tfrecord": records,
        "a.tfrecord.gz": gzip.compress(records),
    }
    for name, content in contents.items():
        both(s3, name, content)
        local, remote = (
            [
                [(chunk.batch, list(chunk.rows), chunk.bytes_read) for chunk in piece.read()]
                for piece in partitions(input_files(given), ReadOptions(), 8000)
            ]
            for given in (name, s3.url(name))
        )
        assert remote == local
        assert (len(remote) > 1) == (name.rpartition(".")[2] not in ("gz", "json", "npz"))


def test_serialized_records_and_partition_folders(s3):
    s3.files["d/day=a%2Fb/n=1/part-0.tfrecord"] = framed([example(x=[1.0])])
    s3.files["d/day=c/n=2/part-0.tfrecord"] = framed([example(x=[2.0])])
    predictor = Predictor(example_echo(x=tb.Float32, day=tb.String), keep="n")
    expected = {"n": ["1", "2"], "x": [1, 2], "day": ["a/b", "c"]}
    for name in ("d", "d/*/*/*.tfrecord"):
        assert scored(predictor, s3.url(name)) == expected


def test_folders_and_patterns_name_the_files_that_they_do_on_a_disk(s3):
    names = ["day=a/part-10.csv", "day=a/part-2.csv", "day=b/x/y.csv", "top.csv", "[1].csv"]
    for name in [*names, "parts.csv/0.csv", ".hidden/a.csv", "day=a/.b.csv", *LEFTOVERS]:
        both(s3, f"d/{name}", "x\n1\n")
    both(s3, "dd/other.csv", "x\n1\n")
    s3.files |= {"d/": b"", "d/day=a": b"", "d/day=b/": b""}
    for given in [
        *("d", "d/", "d/*", "d/**", "d/**/*.csv", "d/*/*", "d/*/", "d/*.csv", "d*", "d/day=a"),
        *("d/day=[ab]/part-?.csv", "d/[1].csv", "d/_temporary", "d/_temporary/**"),
        *("*/*/x", "d/**/x/**", "d/day=b/**/y.*"),
    ]:
        assert input_files(s3.url(given)) == list(map(s3.url, input_files(given))), given
    assert input_files(Path(s3.url("dd"))) == [s3.url("dd/other.csv")]
    for given in ("no", "d/*.tsv", "d/.h*"):
        with pytest.raises(errors.PathNotFoundError, match="no file matches"):
            input_files(s3.url(given))
    s3.files["d/_delta_log/1.json"] = b'{"remove":{"path":"top.csv"}}'
    with pytest.raises(errors.InvalidArgumentError, match=f"{s3.url('d')} is a Delta table"):
        input_files(s3.url("d"))


def test_a_file_that_is_one_row_takes_one_request(either):
    either.page_size = 1000
    either.files |= {f"d/label={n % 2}/{n}.txt": b"%d" % n for n in range(40)}
    found = scored(Predictor(echo(tb.String), keep=["path", "label"]), either.url("d"))
    order = [*range(0, 40, 2), *range(1, 40, 2)]
    assert found == {
        "path": [either.url(f"d/label={n % 2}/{n}.txt") for n in order],
        "label": [str(n % 2) for n in order],
        "y": list(map(str, order)),
    }
    assert len(either.requests) == 40 + 2


def test_files_that_a_table_names(s3):
    both(s3, "d/a.txt", "a")
    folder = s3.url("d/tables")
    cells = ["../a.txt", s3.url("d/a.txt"), str(Path("d/a.txt").absolute())]
    assert read_files([located(folder, cell) for cell in cells]) == [b"a"] * 3
    cells = ["no", "../../../a", "\0", "a" * 2000, "https://me:SECRET@127.0.0.1:9/a", "/dev/null"]
    reasons = read_files([located(folder, cell) for cell in cells])
    assert all(isinstance(each, str) and "SECRET" not in each for each in reasons)
    assert len(s3.requests) == 3


@pytest.mark.parametrize("name", ["out.csv.gz", "out.parquet"])
def test_the_output_has_the_same_bytes_and_is_all_that_is_left(either, doubler, name):
    tables(either, 2)
    predictor, inputs = Predictor(doubler, keep="id"), ["in/1.csv", either.url("in/0.csv")]
    local = predict(predictor, inputs, name, on_error="skip")
    summary = predict(predictor, inputs, either.url(name), on_error="skip")
    assert (summary[:2], summary.escaped) == (local[:2], local.escaped)
    assert summary.rejects == either.url("out.rejects.csv")
    assert either.files == {
        each: Path(each).read_bytes() for each in ("in/0.csv", "in/1.csv", name, "out.rejects.csv")
    }


@pytest.mark.long
def test_the_rejects_may_be_elsewhere_and_old_ones_go(s3, doubler):
    inputs, predictor = tables(s3, 2), Predictor(doubler)
    predict(predictor, inputs, "out.csv", on_error="skip", rejects=s3.url("bad.csv"))
    assert f"{inputs}/1.csv,3,x," in s3.files["bad.csv"].decode()
    predict(predictor, inputs, s3.url("out.csv"), on_error="skip", rejects="bad.csv")
    assert Path("bad.csv").read_bytes() == s3.files["bad.csv"]
    options = {"on_error": "skip", "rejects": s3.url("bad.csv"), "overwrite": True}
    predict(predictor, f"{inputs}/0.csv", s3.url("out.csv"), **options)
    assert (s3.files["out.csv"], "bad.csv" in s3.files) == (b"y\n0\n", False)


def test_what_is_there_is_not_harmed(s3, doubler):
    inputs = tables(s3, 2)
    s3.files |= {"old.csv": b"old", "spark.csv/part-0.csv": b"old"}
    before, replace = dict(s3.files), {"overwrite": True}
    for output, options, message in [
        ("in/0.csv", replace, "is an input"),
        ("out.csv", {"on_error": "skip", "rejects": f"{inputs}/0.csv", **replace}, "is an input"),
        ("old.csv", {}, "--overwrite"),
        ("old.csv", replace, "row 3"),
        ("spark.csv", replace, "not a regular file"),
        ("in//0.csv", replace, "URL of a file"),
        ("in/../in/0.csv", replace, "URL of a file"),
        ("results/", {}, "URL of a file"),
    ]:
        with pytest.raises(errors.TensorbindError, match=message):
            predict(Predictor(doubler), inputs, s3.url(output), **options)
        assert s3.files == before


@pytest.fixture
def killed(s3, doubler, monkeypatch, brief_lease):
    """A run of a model at a URL, with the bucket as it was after two of its four parts."""
    inputs, fill, left = tables(s3), _task.Task._fill, {}
    s3.put_folder("model", doubler)

    def fill_some(task, *arguments):
        if int(task.part.name) == 2:
            left.update(s3.files)
            raise KeyboardInterrupt
        return fill(task, *arguments)

    def run(output="out.csv", **options):
        predictor = Predictor(s3.url("model"), keep="id", threads=1)
        return predict(predictor, inputs, s3.url(output), on_error="skip", **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_task.Task, "_fill", fill_some)
        run()
    assert f"{WORK}/lock" in left and f"{WORK}/lock" not in s3.files
    assert "out.csv" not in left and b"dummy" not in b"".join(left.values())
    s3.files = left
    return run


def test_a_killed_run_resumes_on_a_machine_with_another_cache(killed, s3, monkeypatch):
    whole = killed("whole.csv")
    monkeypatch.setenv("TENSORBIND_CACHE", str(Path("another").absolute()))
    s3.files[next(name for name in s3.files if name.endswith("000000/rows"))] = b"cut"
    filled, fill = [], _task.Task._fill
    monkeypatch.setattr(
        _task.Task, "_fill", lambda task, *a: filled.append(int(task.part.name)) or fill(task, *a)
    )
    summary = killed(resume=True)
    assert (filled, summary[:2], summary.escaped) == ([0, 2, 3], whole[:2], 4)
    assert s3.files["out.csv"] == s3.files["whole.csv"]
    assert s3.files["out.rejects.csv"] == s3.files["whole.rejects.csv"]
    assert not [name for name in s3.files if WORK in name]


@pytest.mark.long
def test_other_work_is_not_resumed(killed, s3):
    with pytest.raises(errors.AlreadyExistsError, match=f"{s3.url(WORK)}.*--resume"):
        killed()
    s3.files["in/3.csv"] = s3.files["in/3.csv"].replace(b"3", b"9")
    with pytest.raises(errors.FailedPreconditionError, match="the inputs changed"):
        killed(resume=True)
    s3.files["model/assets/new"] = b"new"
    with pytest.raises(errors.FailedPreconditionError, match="the model and the inputs changed"):
        killed(resume=True)
    assert killed(overwrite=True).rows == 4
    assert not [name for name in s3.files if WORK in name]


def test_a_second_run_is_refused(either, doubler, monkeypatch):
    monkeypatch.setattr(_lease, "RENEWAL_SECONDS", 0.05)
    with BucketWorkFolder(ObjectPath.parse(either.url(WORK))).locked():
        with pytest.raises(errors.FailedPreconditionError, match="another run is writing"):
            predict(Predictor(doubler), tables(either, 1), either.url("out.csv"), overwrite=True)
        assert f"{WORK}/lock" in either.files
    assert list(either.files) == ["in/0.csv"]


def test_a_run_that_lost_its_lock_publishes_and_deletes_nothing(s3, doubler, monkeypatch):
    finish = _job._Job.finish

    def finish_late(*arguments):
        s3.files[f"{WORK}/lock"] = b"another 0"
        finish(*arguments)

    monkeypatch.setattr(_lease, "RENEWAL_SECONDS", 1000)
    monkeypatch.setattr(_job._Job, "finish", finish_late)
    with pytest.raises(errors.AbortedError, match="taken over"):
        predict(Predictor(doubler), tables(s3, 1), s3.url("out.csv"))
    assert "out.csv" not in s3.files
    assert s3.files[f"{WORK}/lock"] == b"another 0" and f"{WORK}/manifest.json" in s3.files


@pytest.mark.long
def test_a_worker_that_outlives_its_run_writes_nothing(s3, doubler, monkeypatch):
    left = []

    def run_tasks(address, tasks, on_done):
        left.extend(tasks)
        raise errors.UnavailableError("the scheduler went away")

    monkeypatch.setattr("tensorbind.batch._jobs._cluster.run_tasks", run_tasks)
    with pytest.raises(errors.UnavailableError):
        predict(Predictor(doubler), tables(s3, 1), s3.url("out.csv"), scheduler="unused")
    with pytest.raises(errors.FailedPreconditionError, match="is gone"):
        left[0]()
    assert list(s3.files) == ["in/0.csv"]


@pytest.mark.long
def test_an_outage_while_the_output_is_sent_loses_no_work(either, doubler, monkeypatch):
    monkeypatch.setattr("tensorbind.formats.remote._bucket_client._PAUSES", ())
    monkeypatch.setattr("tensorbind.formats.remote._bucket_client._REST_SECONDS", 0.0)
    monkeypatch.setattr(_job, "_SECONDS_WORTH_KEEPING", 0)
    inputs, either.files["out.csv"] = tables(either, 1), b"old"
    either.refusal = lambda request: (
        request.command in ("PUT", "POST") and any(RECORD in x for x in either.files) and 503
    )
    with (
        pytest.warns(tb.TensorbindWarning, match="--resume"),
        pytest.raises(errors.UnavailableError, match=r"out\.csv: its server answered HTTP 503"),
    ):
        predict(Predictor(doubler), inputs, either.url("out.csv"), overwrite=True)
    assert either.files["out.csv"] == b"old"
    either.refusal = lambda request: None
    monkeypatch.delattr(_task.Task, "_fill")
    predict(Predictor(doubler), inputs, either.url("out.csv"), overwrite=True, resume=True)
    assert (either.files["out.csv"], len(either.files)) == (b"y\n0\n", 2)


@pytest.mark.long
def test_credentials_that_cannot_delete_still_give_the_output(s3, doubler):
    s3.refusal = lambda request: request.command == "DELETE" and 403
    with pytest.warns(tb.TensorbindWarning, match="the output is whole"):
        predict(Predictor(doubler), tables(s3, 1), s3.url("out.csv"))
    assert s3.files["out.csv"] == b"y\n0\n"


@pytest.mark.long
def test_storage_that_fails_is_not_a_bad_row_or_a_damaged_file(s3):
    s3.files |= {"d/a.txt": b"a", "a.parquet": bytes(300_000)}
    s3.refusal = lambda request: request.headers["Range"] and 403
    predictor = Predictor(echo(tb.String))
    with pytest.raises(errors.PermissionDeniedError, match=r"a\.txt was refused") as caught:
        predict(predictor, s3.url("d"), "out.csv", on_error="skip")
    assert not isinstance(caught.value, RowError)
    s3.refusal = lambda request: request.headers.get("Range", "=0")[-7:] == "-299999" and 403
    with pytest.raises(errors.PermissionDeniedError, match=r"a\.parquet was refused"):
        predict(predictor, s3.url("a.parquet"), "out.csv")


@pytest.mark.parametrize("role", ["inputs", "output", "rejects"])
def test_wrong_urls_are_explained_without_their_secrets(either, doubler, role):
    right = {"inputs": write("in.csv", "x\n1\n"), "output": "out.csv", "rejects": "bad.csv"}
    for url, message in [
        (f"{either.scheme}://absent/a.csv", f"the bucket {either.scheme}://absent does not exist"),
        (f"{either.scheme}://me:SECRET@bucket/a.csv", "credentials go in the environment"),
        (either.url("a.csv?X-Amz-Signature=SECRET"), "expected no query"),
        ("https://me:SECRET@127.0.0.1:9/a.csv?SECRET", "starts with s3:// or gs://"),
        ("simplecache::s3://me:SECRET@bucket/a.csv", "starts with s3:// or gs://"),
    ]:
        with pytest.raises(errors.TensorbindError, match=message) as caught:
            predict(Predictor(doubler), **{**right, role: url}, on_error="skip")
        assert "SECRET" not in "".join(traceback.format_exception(caught.value))
    assert [each.name for each in Path().iterdir()] == ["in.csv"]


def test_a_missing_extra_is_named(doubler, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(errors.UnavailableError, match=r"needs s3fs.*tensorbind\[remote\]"):
        predict(Predictor(doubler), "s3://unopened/in.csv", "out.csv")
