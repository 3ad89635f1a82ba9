import gzip
import os
import pickle
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tensorbind import errors, proto
from tensorbind.batch._reading import ReadOptions, input_files, partitions
from tensorbind.formats._checksum import masked_crc32c


def read(path, target=1 << 20, **options):
    pieces = pickle.loads(
        pickle.dumps(partitions(input_files(path), ReadOptions(**options), target))
    )
    chunks = [chunk for piece in pieces for chunk in piece.read()]
    assert sum(chunk.bytes_read for chunk in chunks) == sum(piece.size for piece in pieces)
    return pa.Table.from_batches([chunk.batch for chunk in chunks]).to_pydict(), chunks


def test_parquet_splits_by_row_groups(tmp_path):
    path, table = tmp_path / "a.parquet", pa.table({"n": range(5), "v": [[1.0]] * 5})
    pq.write_table(table, path, row_group_size=2)
    columns, chunks = read(path, 1)
    assert columns == table.to_pydict()
    assert [chunk.place(0) for chunk in chunks] == [(str(path), row) for row in (1, 3, 5)]
    pq.write_table(table[:0], path)
    assert read(path)[0] == {"n": [], "v": []}


@pytest.mark.parametrize("target", [1, 1 << 20])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, lambda x: x.astype(">i4")])
@pytest.mark.parametrize("count", [0, 4])
def test_npy(tmp_path, form, target, count):
    values = np.arange(count * 6).reshape(count, 2, 3)
    np.save(tmp_path / "a.npy", form(values))
    assert read(tmp_path / "a.npy", target)[0] == {"x": values.tolist()}


def test_named_arrays(tmp_path):
    expected = {"id": ["é", "07"], "v": [[1, 2], [3, 4]], "b": [b"a\0b", b""]}
    fields = [("id", "U2"), ("v", "f4", 2), ("b", "S3")]
    np.save(tmp_path / "a.npy", np.array(list(zip(*expected.values(), strict=True)), fields))
    np.savez_compressed(tmp_path / "a.npz", **expected)
    assert read(tmp_path / "a.npy")[0] == read(tmp_path / "a.npz")[0] == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.array([{}])}, "pickled"),
        ({"a": [1], "b": [1, 2]}, "equally many rows"),
        ({"a": 1}, "first axis"),
        ({"a": [1j]}, "complex"),
    ],
)
def test_unusable_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        read(tmp_path / "a.npz")


def example(**features):
    message = proto.Example()
    for name, values in features.items():
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
        getattr(message.features.feature[name], kind).value.extend(values)
    return message.SerializeToString()


def framed(records):
    parts = [part for record in records for part in (struct.pack("<Q", len(record)), record)]
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


RECORDS = [example(ID=[b"a"], v=[0.5]), example(ID=[b"b"], v=[1.0, 2.0], image=[b"\xff"], n=[3])]


@pytest.mark.parametrize("target", [1, 1 << 20])
@pytest.mark.parametrize("store", [bytes, gzip.compress, zlib.compress])
def test_tfrecord(tmp_path, store, target):
    path = tmp_path / "a.tfrecord-00000-of-00001"
    path.write_bytes(store(framed([RECORDS[0], b"\xff", RECORDS[1]])))
    columns, chunks = read(path, target)
    assert columns == {
        "ID": ["a", "b"],
        "image": [None, b"\xff"],
        "n": [None, 3],
        "v": [[0.5], [1, 2]],
    }
    assert [row for chunk in chunks for _, row, _ in chunk.unreadable] == [2]
    assert chunks[-1].place(chunks[-1].batch.num_rows - 1) == (str(path), 3)
    raw, _ = read(path, target, raw_examples=True, wanted=("id",))
    assert raw == {"record": RECORDS, "ID": ["a", "b"]}


@pytest.mark.parametrize("name", ["a.tfrecord.zlib", "a.tfrecords.zz", "part-0.tfrecord.deflate"])
def test_long_zlib_records_are_read_whole_or_refused(tmp_path, name):
    records = [example(n=[n], noise=[np.random.default_rng(n).bytes(99_999)]) for n in range(9)]
    packed = zlib.compress(framed(records))
    (tmp_path / name).write_bytes(packed)
    assert read(tmp_path / name, 1, raw_examples=True)[0] == {"record": records}
    for damaged in (packed[:-2], packed[:200_000], packed * 2):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(errors.DataLossError, match=name):
            read(tmp_path / name)


def test_a_tfrecord_checksum_is_checked(tmp_path):
    (tmp_path / "a.tfrecord").write_bytes(framed(RECORDS).replace(b"image", b"imago"))
    with pytest.raises(errors.DataLossError, match="damaged"):
        read(tmp_path / "a.tfrecord")


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "tfrecord"])
def test_files_cut_short(tmp_path, suffix):
    np.save(tmp_path / "a.npy", np.arange(50))
    np.savez(tmp_path / "a.npz", a=np.arange(50))
    pq.write_table(pa.table({"a": range(50)}), tmp_path / "a.parquet")
    (tmp_path / "a.tfrecord").write_bytes(framed(RECORDS))
    path = tmp_path / f"a.{suffix}"
    whole = path.read_bytes()
    for length in (3, 20, len(whole) - 2):
        path.write_bytes(whole[:length])
        with pytest.raises(errors.DataLossError, match=path.name):
            read(path)


def test_folders_and_patterns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["p[1]/2.jpg", "p[1]/10.JPG", "p[1]/sub/1.jpg"]
    os.makedirs("p[1]/sub")
    for name in [*names, "p[1]/.DS_Store", "p[1]/Thumbs.db", "p[1]/_SUCCESS"]:
        (tmp_path / name).write_text(name)
    os.symlink("..", "p[1]/sub/loop")
    os.symlink("gone", "p[1]/3.jpg")
    columns, chunks = read("p[1]")
    assert columns == {"path": names, "bytes": [name.encode() for name in names]}
    assert chunks[0].place(1) == (names[1], None)
    assert [each[:2] for each in chunks[0].unreadable] == [("p[1]/3.jpg", None)]
    assert read("p*/2.*", 1)[0]["path"] == names[:1]
    with pytest.raises(errors.PathNotFoundError, match="no file matches"):
        read("*.png")
    (tmp_path / "p[1]/labels.csv").write_text("a\n1\n")
    with pytest.raises(errors.InvalidArgumentError, match="both"):
        read("p[1]")


@pytest.mark.parametrize("name", ["a.XLSX", "a.csv"])
def test_a_workbook_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04")
    with pytest.raises(errors.InvalidArgumentError, match="save the sheet as CSV"):
        read(tmp_path / name)


def test_fingerprints_follow_the_file(tmp_path):
    path = tmp_path / "a.csv"
    marks = []
    for text in ("a\n1\n", None, "a\n12\n"):
        if text:
            path.write_text(text)
        marks.append(partitions(input_files(path), ReadOptions())[0].fingerprint)
    assert marks[0] == marks[1] != marks[2]


def test_a_parquet_table_of_paths_is_cut_within_its_row_groups(tmp_path):
    pq.write_table(pa.table({"n": range(1, 12_001)}), tmp_path / "a.parquet", row_group_size=9000)
    pieces = partitions(input_files(tmp_path), ReadOptions(), names_files=True)
    found = [part for piece in pieces for chunk in piece.read() for part in chunk.slices(512)]
    assert len({piece.fingerprint for piece in pieces}) == len(pieces) == 7
    assert max(len(chunk.batch) for chunk in found) == 512
    assert all(chunk.batch["n"].to_pylist() == list(chunk.rows) for chunk in found)
    assert [row for chunk in found for row in chunk.rows] == list(range(1, 12_001))
    assert sum(chunk.bytes_read for chunk in found) == (tmp_path / "a.parquet").stat().st_size
