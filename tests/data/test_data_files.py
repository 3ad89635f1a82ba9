import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors
from tensorbind.data import Dataset, Feature, parse_example
from tests.support import made_by_official

FEATURES = {
    "id": Feature(tb.Int64),
    "image": Feature(tb.Float32, [2, 3]),
    "name": Feature(tb.String, default="none"),
    "absent": Feature(tb.Float32, [2], default=0.5),
    "tokens": Feature(tb.Int64, [None]),
}


@pytest.fixture(scope="module")
def folder():
    return made_by_official(Path(__file__).with_name("make_records.py"))


@pytest.fixture(scope="module")
def expected(folder):
    values = json.loads((folder / "expected.json").read_text())
    return values | {key: list(map(bytes.fromhex, values[key])) for key in ("name", "records")}


def items(dataset):
    return [each.tolist() for each in dataset]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("lines", [["a,é", "", " b "], [], ["", "x"]])
def test_text_as_people_save_it(tmp_path, pack, mark, ending, lines):
    text = mark + "".join(line + ending for line in lines)
    (tmp_path / "a.txt").write_bytes(pack(text.encode()))
    (tmp_path / "b.txt").write_bytes(pack(text.removesuffix(ending).encode()))
    assert items(Dataset.from_text_lines(tmp_path / "*.txt")) == [x.encode() for x in lines] * 2


def test_bytes_that_are_not_utf8_pass_through(tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfcaf\xe9\n\xff\0\n")
    assert items(Dataset.from_text_lines(tmp_path / "a")) == [b"caf\xe9", b"\xff\0"]


def test_paths_keep_their_order_and_may_mix_compressions(tmp_path, monkeypatch):
    (tmp_path / "run[1]").mkdir()
    monkeypatch.chdir(tmp_path / "run[1]")
    for i in range(300):
        Path(f"{i:03}.txt").write_bytes((bytes, gzip.compress)[i % 2](b"%d" % i))
    Path("z[0]").write_text("-1")
    dataset = Dataset.from_text_lines(["z[0]", "*.txt"])
    monkeypatch.chdir(tmp_path)
    assert list(map(int, items(dataset))) == list(range(-1, 300))


@pytest.mark.parametrize("source", [Dataset.from_text_lines, Dataset.from_tfrecord])
def test_bad_paths_are_named_at_once(tmp_path, source):
    with pytest.raises(FileNotFoundError, match=r"gone\.txt.*\*\.csv"):
        source([tmp_path / "gone.txt", tmp_path / "*.csv"])
    for paths, message in [(tmp_path, "regular file"), ([], "at least one"), (3, "a path")]:
        with pytest.raises(errors.InvalidArgumentError, match=message):
            source(paths)


@pytest.mark.parametrize(
    ("content", "message"), [("a\nb".encode("utf-16"), "UTF-16"), (b"a\rb\r", "CR alone")]
)
def test_other_kinds_of_text_are_named(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        Dataset.from_text_lines(tmp_path / "a")


def test_gzip_text_that_was_cut_short(tmp_path):
    packed = gzip.compress(b"".join(b"%d\n" % i for i in range(40_000)))
    (tmp_path / "a.gz").write_bytes(packed[:-2000])
    with pytest.raises(errors.DataLossError, match=r"a\.gz"):
        list(Dataset.from_text_lines(tmp_path / "a.gz").batch(10_000))


def test_gzip_files_that_were_joined(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a\n") + gzip.compress(b"b\n"))
    assert items(Dataset.from_text_lines(tmp_path / "a.gz")) == [b"a", b"b"]


def test_records_of_official_tensorflow(folder, expected):
    records = items(Dataset.from_tfrecord(folder / "*.tfrecord"))
    assert records == [b"x" * 0x088B1F, *expected["records"] * 3]


@pytest.mark.parametrize("step", [19, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", ["plain.tfrecord", "packed.tfrecord", "packed_zlib.tfrecord"])
def test_every_cut_and_flipped_byte_is_found(folder, expected, tmp_path, name, step):
    whole, path = (folder / name).read_bytes(), tmp_path / "damaged"
    ends = np.cumsum([len(record) + 16 for record in expected["records"]]).tolist()
    # Headers and checksums lie at the file's two ends, and on both sides of a record's end.
    edges = [0, len(whole), *(ends[:1] if name.startswith("plain") else [])]
    near_edges = {edge + offset for edge in edges for offset in range(-14, 17, 3)}
    for position in range(1, len(whole)):
        if position % step and position not in near_edges:
            continue
        if name.startswith("packed") or position not in ends:
            path.write_bytes(whole[:position])
            with pytest.raises(errors.DataLossError, match="damaged"):
                list(Dataset.from_tfrecord(path))
        if name.startswith("plain") or position >= 10:  # gzip's own header has unchecked bytes
            path.write_bytes(
                whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
            )
            with pytest.raises(errors.DataLossError, match="damaged"):
                list(Dataset.from_tfrecord(path))


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_what_follows_a_zlib_stream_is_not_dropped(folder, tmp_path, size):
    whole = (folder / "packed_zlib.tfrecord").read_bytes()
    (tmp_path / "joined").write_bytes(whole * (1 + -(-size // len(whole))))
    with pytest.raises(errors.DataLossError, match="cannot be joined"):
        list(Dataset.from_tfrecord(tmp_path / "joined"))


def test_the_damaged_one_of_many_files_is_named(folder, tmp_path):
    whole = (folder / "plain.tfrecord").read_bytes()
    for name in "abc":
        (tmp_path / name).write_bytes(whole.replace(b"image", b"imago") if name == "b" else whole)
    with pytest.raises(errors.DataLossError, match="/b is damaged"):
        list(Dataset.from_tfrecord(tmp_path / "*").repeat().batch(2).prefetch().take(99))


def test_parsing_one_example_at_a_time(folder, expected):
    dataset = Dataset.from_tfrecord(folder / "plain.tfrecord")
    parsed = dataset.map(lambda record: parse_example(record, FEATURES))
    assert parsed.element_spec["image"] == tb.Spec(tb.Float32, [2, 3])
    assert parsed.element_spec["tokens"] == tb.Spec(tb.Int64, [None])
    for rows in (list(parsed), [parse_example(each, FEATURES) for each in expected["records"]]):
        for name in FEATURES:
            assert [row[name].tolist() for row in rows] == expected[name]
    (batch,) = parsed.padded_batch(7)
    assert batch["tokens"].tolist() == [(row + [0] * 5)[:5] for row in expected["tokens"]]


def test_parsing_a_batch(folder, expected):
    dataset = Dataset.from_tfrecord(folder / "packed.tfrecord").batch(7)
    parsed = dataset.map(lambda records: parse_example(records, FEATURES))
    for batch in (*parsed.prefetch(), parse_example(expected["records"], FEATURES)):
        tokens = batch.pop("tokens")
        rows = np.split(np.asarray(tokens.values), np.asarray(tokens.row_splits)[1:-1])
        assert [row.tolist() for row in rows] == expected["tokens"]
        assert {k: v.tolist() for k, v in batch.items()} == {k: expected[k] for k in batch}
    assert items(parsed.map(lambda batch: batch["tokens"].values)) == [tokens.values.tolist()]
    with pytest.raises(TypeError, match="Ragged"):
        parsed.batch(2)


def test_features_that_do_not_fit(expected):
    record = expected["records"][0]
    for name, feature in [
        ("name", Feature(tb.String)),
        ("image", Feature(tb.Float32, [5])),
        ("image", Feature(tb.Int64, [None])),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=name):
            parse_example(record, {name: feature})
    for call, message in [
        (lambda: parse_example(b"\xff\xff", FEATURES), "parse"),
        (lambda: parse_example([[record]], FEATURES), "vector"),
        (lambda: parse_example(record, {}), "dict of names"),
        (lambda: parse_example(record, {"id": tb.Int64}), "a Feature"),
        (lambda: Feature(tb.Int32), "cast after"),
        (lambda: Feature(tb.Int64, [None, 2]), "any length"),
        (lambda: Feature(tb.Int64, [None], default=1), "no default"),
        (lambda: Feature(tb.Int64, [2], default=[1, 2, 3]), "default of shape"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=message):
            call()
