"""Which input or output of one model stands for which of another."""

import dataclasses
from collections.abc import Mapping

from tensorbind._base.shapes import may_fit
from tensorbind.formats.saved_model import TensorInfo

BY_NAME = "name"


@dataclasses.dataclass(frozen=True)
class Pair:
    """`by` is "name", "being the only one" or "dtype and shape"."""

    old: str
    new: str
    by: str


@dataclasses.dataclass(frozen=True)
class Pairing:
    pairs: tuple[Pair, ...]
    only_old: tuple[str, ...]
    only_new: tuple[str, ...]


def paired(old: Mapping[str, TensorInfo], new: Mapping[str, TensorInfo]) -> Pairing:
    """Nothing is paired by position, since the order of a signature's names means nothing."""
    pairs = [Pair(name, name, BY_NAME) for name in old if name in new]
    if not pairs and len(old) == len(new) == 1:
        pairs.append(Pair(min(old), min(new), "being the only one"))
    olds, news = _unpaired(old, new, pairs)
    fitting = [(a, b) for a in olds for b in news if _are_alike(old[a], new[b])]
    for a, b in fitting:
        if sum(a == other_a or b == other_b for other_a, other_b in fitting) == 1:
            pairs.append(Pair(a, b, "dtype and shape"))
    return Pairing(tuple(pairs), *_unpaired(old, new, pairs))


def _unpaired(
    old: Mapping[str, TensorInfo], new: Mapping[str, TensorInfo], pairs: list[Pair]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    olds, news = {pair.old for pair in pairs}, {pair.new for pair in pairs}
    return tuple(n for n in old if n not in olds), tuple(n for n in new if n not in news)


def _are_alike(a: TensorInfo, b: TensorInfo) -> bool:
    return (a.kind, a.dtype) == (b.kind, b.dtype) and may_fit(a.shape, b.shape)


def narrowed(a: TensorInfo, b: TensorInfo) -> TensorInfo:
    """`a`, with the sizes that it leaves free and `b` fixes."""
    if b.shape is None or not may_fit(a.shape, b.shape):
        return a
    sizes = zip(b.shape if a.shape is None else a.shape, b.shape, strict=True)
    return dataclasses.replace(a, shape=tuple(y if x is None else x for x, y in sizes))
