"""A run whose feeds and fetches are looked up once."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.conversion import as_array
from tensorbind._base.messages import short_repr, short_reprs, unknown_name
from tensorbind._base.shapes import fits
from tensorbind._base.strings import Data
from tensorbind._native import heap
from tensorbind._native.arrays import is_small, is_worth_lending
from tensorbind._native.graph import Output
from tensorbind._native.repeated_run import RepeatedRun, repeated_run
from tensorbind._native.runtime import Pointer
from tensorbind._native.session import BoundRun, NativeSession
from tensorbind.core.graph import Graph
from tensorbind.errors import (
    InternalError,
    InvalidArgumentError,
    OutOfRangeError,
    UnimplementedError,
)
from tensorbind.model import Feed, Result, blame_shapes, element_of, name_among, prepared

_REPEATS_NEEDED = 4  # calls with the same shapes
# The runs, by number, in which to look for memory being faulted in again. The first prepares.
_WATCHED_RUNS = frozenset((3, 10, 100, 1000))
# What kernels raise for an operand of the wrong shape.
_SHAPE_FAILURES = (InvalidArgumentError, OutOfRangeError, UnimplementedError, InternalError)


class Runner:
    """A bound run. Call it with a value for each feed, in order, or with one mapping by name."""

    def __init__(
        self,
        graph: Graph,
        session: NativeSession,
        config: proto.ConfigProto,
        feeds: Mapping[str, tuple[Output, Feed]],
        fetches: Sequence[tuple[str, Output]],
        targets: Sequence[Pointer],
        options: tuple[bytes, bool],
    ) -> None:
        self._graph = graph
        self._session = session
        self._config = config
        self._names = tuple(feeds)
        self._feeds = [feed for _, feed in feeds.values()]
        self._positions = {name: position for position, (name, _) in enumerate(fetches)}
        fed = self._fed = {output: index for index, (output, _) in enumerate(feeds.values())}
        if len(fed) < len(feeds):
            raise InvalidArgumentError(f"one tensor is fed twice among {short_reprs(feeds)}")
        for name, output in fetches:
            element_of(dtypes.base(graph._native.dtype(output)), f"output {short_repr(name)}")
        # The runtime refuses to fetch what is fed, so such values are copied across here.
        self._echoes = [
            (at, fed[output]) for at, (_, output) in enumerate(fetches) if output in fed
        ]
        self._fetches = [output for _, output in fetches if output not in fed]
        self._targets = targets
        self._has_work = bool(self._fetches or targets)
        self._bound = BoundRun(
            session, list(fed), [f.dtype for f in self._feeds], self._fetches, targets, *options
        )
        self._runs = 0
        self._repeated_run: RepeatedRun | None = None
        self._shapes: list[tuple[int, ...]] = []
        self._repeats = 0
        self._may_lend: bool | None = None

    def __call__(self, *values: Any) -> Result:
        if len(values) == 1 and isinstance(values[0], Mapping):
            named = {
                name_among(key, self._names) if getattr(key, "graph", None) else key: value
                for key, value in values[0].items()
            }
            if len(named) < len(values[0]):
                raise InvalidArgumentError(
                    f"one tensor is fed twice among {short_reprs(values[0])}"
                )
            for name in named:
                if name not in self._names:
                    raise unknown_name("feed", name, self._names)
            values = tuple(named[name] for name in self._names if name in named)
        if len(values) != len(self._names):
            raise InvalidArgumentError(
                f"expected a value for each of {short_reprs(self._names)}, but got {len(values)}"
            )
        return self._run(values)

    def _run(self, values: Collection[Any]) -> Result:
        if self._repeated_run is not None and (quick := self._repeated_run(values)) is not None:
            return Result(self._positions, quick)
        data = prepared(self._feeds, values)
        may_lend = self._may_lend
        if may_lend is None:
            may_lend = self._decide_lending(data)
        if self._has_work:
            self._runs += 1
            try:
                if self._runs in _WATCHED_RUNS:
                    with heap.retaining_if_needed():
                        arrays, metadata = self._bound.run(data, may_lend)
                else:
                    arrays, metadata = self._bound.run(data, may_lend)
            except _SHAPE_FAILURES as error:
                blame_shapes(self._feeds, data, error)
                raise
            if may_lend and metadata is None and not self._echoes:
                self._count_repeats(data, arrays)
        else:
            self._session.handle.check_open()
            arrays, metadata = [], None
        for position, index in self._echoes:
            arrays.insert(position, _copy(data[index], self._feeds[index]))
        return Result(self._positions, arrays, metadata)

    def _count_repeats(self, data: Sequence[Any], arrays: Sequence[Any]) -> None:
        shapes = [each.shape for each in data]
        self._repeats = self._repeats + 1 if shapes == self._shapes else 0
        self._shapes = shapes
        native = self._graph._native
        if self._repeats != _REPEATS_NEEDED or not arrays or native.handle.closed:
            return
        if not all(fits(shape, f.shape) for shape, f in zip(shapes, self._feeds, strict=True)):
            return  # what the graph says of its outputs' shapes no longer holds
        known = [native.shape(output) for output in self._fetches]
        if all(is_small(each) and each.dtype != object for each in (*data, *arrays)) and all(
            shape is not None and shape.count(None) <= 1 and fits(array.shape, shape)
            for shape, array in zip(known, arrays, strict=True)
        ):
            self._repeated_run = repeated_run(self._bound, data, arrays)

    def _decide_lending(self, data: Sequence[Data]) -> bool:
        """Finding out takes milliseconds, which a single small run would not earn back."""
        if data and (self._runs or any(map(is_worth_lending, data))):
            from tensorbind.core.session._feed_lending import only_reads_feeds

            self._session.handle.check_open()
            native = self._graph._native
            self._may_lend = not native.handle.closed and only_reads_feeds(
                self._graph, native.upstream(self._fetches, self._targets, self._fed), self._config
            )
        return bool(self._may_lend)


def _copy(data: Data, feed: Feed) -> dtypes.Array:
    return data.copy() if isinstance(data, np.ndarray) else as_array(data, feed.dtype, feed.label)
