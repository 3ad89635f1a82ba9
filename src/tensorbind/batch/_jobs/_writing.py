"""The output's formats: what goes in a part, and how parts become one file."""

import csv
import dataclasses
import gzip
import io
import itertools
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tensorbind._base.messages import short_repr, short_reprs
from tensorbind.batch._columns import (
    as_bytes,
    common_shape,
    csv_header,
    csv_lines,
    formula_count,
    is_bytes,
    json_key,
    json_objects,
)
from tensorbind.errors import InvalidArgumentError, InvalidTypeError

# The sizes of a cell: () for one value, or None where they vary.
Shape = tuple[int, ...] | None
Sink = IO[bytes] | io.RawIOBase
Opener = Callable[[], io.BufferedReader]

_KINDS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_ROW_GROUP_BYTES = 8 << 20


@dataclasses.dataclass(frozen=True)
class Layout:
    """The columns of some scored rows, and the shape of the cells in each."""

    schema: Any
    shapes: tuple[Shape, ...]

    def merged(self, other: "Layout", typed: bool) -> "Layout":
        """Columns go by position, since files may spell a kept name in different ways."""
        pairs = zip(self.schema, other.schema, strict=True)
        schema = pa.schema([_common(*pair) for pair in pairs]) if typed else self.schema
        shapes = zip(self.shapes, other.shapes, strict=True)
        return Layout(schema, tuple(a if a == b else None for a, b in shapes))


@dataclasses.dataclass(frozen=True)
class Writer:
    """A part holds finished text, so that assembly only copies. It holds Arrow streams instead for
    Parquet, and for CSV whose columns are not known until every row is: where the model does not
    declare the size of an output.

    dense: for each output, whether it may spread over several columns.
    """

    kind: str
    gzipped: bool
    escapes: bool
    dense: tuple[bool, ...]
    is_declared: bool

    @property
    def holds_text(self) -> bool:
        return self.kind == "jsonl" or (self.kind != "parquet" and self.is_declared)

    def layout(self, batch: Any) -> Layout:
        dense = (False,) * (batch.num_columns - len(self.dense)) + self.dense
        shapes = [common_shape(c) if d else None for c, d in zip(batch.columns, dense, strict=True)]
        return Layout(batch.schema.remove_metadata(), tuple(shapes))

    def merged(self, first: Layout | None, second: Layout | None) -> Layout | None:
        if first is None or second is None:
            return first or second
        if self.kind != "jsonl" and self.holds_text and first.shapes != second.shapes:
            raise InvalidTypeError(
                "an output's size varies, though the signature declares it, so the rows do not fit "
                "one header; write JSON Lines or Parquet"
            )
        return first.merged(second, self.kind == "parquet")

    def encode(self, batch: Any, layout: Layout) -> Any:
        if self.holds_text:
            return self._text(batch, layout)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)
        return sink.getvalue()

    def escaped_in_part(self, batch: Any, layout: Layout) -> int:
        """How many cells gain a quote in `encode`. Those of Arrow streams do in `assemble`."""
        return self._escaped(batch, layout) if self.holds_text else 0

    def count_escaped(self, opener: Opener) -> int:
        """For a part that an earlier release wrote. A cell that came with its quote counts too."""
        if not (self.holds_text and self._escapes_cells):
            return 0
        limit = csv.field_size_limit(1 << 30)
        try:
            with opener() as part:
                text = io.TextIOWrapper(self._unpacked(part), "utf-8", newline="")
                rows = csv.reader(text, delimiter=self._delimiter)
                cells, count = (cell[1:] for row in rows for cell in row if cell[:1] == "'"), 0
                while some := list(itertools.islice(cells, 10_000)):
                    count += formula_count([pa.array(some)])
                return count
        finally:
            csv.field_size_limit(limit)

    def assemble(self, parts: Sequence[tuple[Opener, Layout]], whole: Layout, sink: Sink) -> int:
        """It tells how many cells gained a quote here, and not in `encode`."""
        if self.kind == "parquet":
            _write_parquet((b for opener, _ in parts for b in _batches(opener)), whole.schema, sink)
            return 0
        if self.kind != "jsonl":
            sink.write(self._packed(csv_header(_names(whole), self._delimiter, self.escapes)))
        elif not parts:
            sink.write(self._packed(b""))
        escaped = formula_count([pa.array(_names(whole))]) if self._escapes_cells else 0
        for opener, layout in parts:
            if not self.holds_text:
                for batch in _batches(opener):
                    sink.write(self._text(batch, whole))
                    escaped += self._escaped(batch, whole)
                continue
            with opener() as part:
                if self.kind == "jsonl" and layout.schema.names != whole.schema.names:
                    self._copy_renamed(part, layout, whole, sink)
                else:
                    shutil.copyfileobj(part, sink, 1 << 20)
        return escaped

    @property
    def _escapes_cells(self) -> bool:
        return self.escapes and self.kind in ("csv", "tsv")

    @property
    def _delimiter(self) -> str:
        return "\t" if self.kind == "tsv" else ","

    def _text(self, batch: Any, layout: Layout) -> Any:
        if self.kind == "jsonl":
            return self._packed(as_bytes(json_objects(layout.schema.names, batch.columns, "\n")))
        columns = _flat_columns(batch, layout)
        widths = [math.prod(shape or ()) for shape in layout.shapes]
        return self._packed(csv_lines(columns, self._delimiter, self.escapes, widths))

    def _escaped(self, batch: Any, layout: Layout) -> int:
        return formula_count(_flat_columns(batch, layout)) if self._escapes_cells else 0

    def _packed(self, data: Any) -> Any:
        """Gzip members that follow one another are one file."""
        return gzip.compress(data, 4, mtime=0) if self.gzipped else data

    def _unpacked(self, part: io.BufferedReader) -> Any:
        return gzip.GzipFile(fileobj=part) if self.gzipped else part

    def _copy_renamed(
        self, part: io.BufferedReader, layout: Layout, whole: Layout, sink: Sink
    ) -> None:
        pairs = zip(layout.schema.names, whole.schema.names, strict=True)
        keys = [(json_key(old).encode(), json_key(new).encode()) for old, new in pairs]
        text = self._unpacked(part)
        while lines := text.readlines(1 << 20):
            for old, new in keys:
                lines = [line.replace(old, new, 1) for line in lines]
            sink.write(self._packed(b"".join(lines)))


def output_format(name: str) -> tuple[str, bool]:
    """The kind of file that a name asks for, and whether it is compressed."""
    plain = name.lower().removesuffix(".gz")
    if name.lower().endswith(".parquet"):
        return "parquet", False
    if Path(plain).suffix not in _KINDS:
        raise InvalidArgumentError(
            "expected an output that ends in .csv, .tsv or .jsonl, with or without .gz, or in "
            f".parquet, but got {short_repr(name)}"
        )
    return _KINDS[Path(plain).suffix], plain != name.lower()


def _flat_columns(batch: Any, layout: Layout) -> list[Any]:
    pairs = zip(batch.columns, layout.shapes, strict=True)
    return [_flat(column, shape) for column, shape in pairs]


def _flat(column: Any, shape: Shape) -> Any:
    for _ in shape or ():
        column = column.flatten()
    return column


def _names(layout: Layout) -> list[str]:
    names: list[str] = []
    taken: set[str] = set()
    for name, shape in zip(layout.schema.names, layout.shapes, strict=True):
        ends = ["".join(f"_{i}" for i in at) for at in itertools.product(*map(range, shape or ()))]
        while any(name + end in taken for end in ends):
            name += "_predicted"
        names += [name + end for end in ends]
        taken.update(names)
    return names


def _common(first: Any, second: Any) -> Any:
    kinds = [
        f.type.value_type if pa.types.is_dictionary(f.type) else f.type for f in (first, second)
    ]
    if first.type == second.type:
        return first.with_nullable(True)
    try:
        schemas = [pa.schema([(first.name, kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive")[0]
    except pa.ArrowException:
        if not any(pa.types.is_nested(kind) or is_bytes(kind) for kind in kinds):
            return pa.field(first.name, pa.string())
    raise InvalidTypeError(
        f"column {short_repr(first.name)} holds {short_reprs(map(str, kinds))} in different rows, "
        "which one Parquet column cannot; write JSON Lines or CSV"
    )


def _batches(opener: Opener) -> Iterator[Any]:
    with opener() as part:
        while part.peek(1):
            yield from pa.ipc.open_stream(part)


def _write_parquet(batches: Iterable[Any], schema: Any, sink: Sink) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(sink, schema) as writer:
        group, size = [], 0
        for batch in batches:
            columns = [_cast(*pair) for pair in zip(batch.columns, schema, strict=True)]
            group.append(pa.RecordBatch.from_arrays(columns, schema=schema))
            size += batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _cast(column: Any, field: Any) -> Any:
    try:
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise InvalidTypeError(
            f"column {short_repr(field.name)} differs in type between rows, and they do not all "
            f"fit {field.type} ({error!s:.100}); write JSON Lines or CSV"
        ) from None
