"""The columns that the model's inputs and features have by name, or are given by options."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tensorbind._base.messages import short_repr, short_reprs
from tensorbind.batch._column_names import find, letters, numbered, plain_name, require
from tensorbind.batch._columns._column_options import ColumnOptions
from tensorbind.batch._columns._feeding import Source
from tensorbind.errors import InvalidArgumentError


class Sources:
    """`targets` are the inputs and features. `map` and `set` are those options, by target."""

    def __init__(
        self, targets: Sequence[str], columns: Sequence[str], options: ColumnOptions
    ) -> None:
        self._columns = columns
        self.map = {require(k, targets, "input"): v for k, v in options.map.items()}
        self.set = {require(k, targets, "input"): v for k, v in options.set.items()}
        if both := sorted(self.map.keys() & self.set.keys()):
            raise InvalidArgumentError(
                f"both --map and --set give {short_reprs(both)}; leave one out"
            )
        self._alike = self._alike_columns(targets)

    def exact(self, name: str) -> Source | None:
        if name in self.set:
            return Source(value=self.set[name])
        if name in self.map:
            return Source([require(each, self._columns) for each in self.map[name]])
        found = find(name, self._columns, loosely=False)
        columns = numbered(name, self._columns) if found is None else [found]
        return Source(columns) if columns else None

    def alike(self, name: str) -> Source | None:
        """For a target with no exact source, the only column that has its letters."""
        columns = self._alike.get(name, [])
        return Source(columns) if len(columns) == 1 else None

    def doubt(self, names: Sequence[str]) -> str:
        """For a message, why one of these has no source though some columns are like it."""
        for name in names:
            if len(columns := self._alike.get(name, [])) > 1:
                return f"; {short_repr(name)} could be any of {short_reprs(columns)}"
        return ""

    def _alike_columns(self, targets: Sequence[str]) -> dict[str, list[str]]:
        """No target gets another's column, nor one that is equally like another."""
        mapped = [column for columns in self.map.values() for column in columns]
        taken = set(map(plain_name, [*targets, *mapped]))
        spare = defaultdict(list)
        for column in self._columns:
            if plain_name(column) not in taken:
                spare[letters(column)].append(column)
        present, given = set(map(plain_name, self._columns)), {*self.map, *self.set}
        left = {
            name: key
            for name in targets
            if (key := letters(name)) in spare
            and name not in given
            and plain_name(name) not in present
            and not numbered(name, self._columns)
        }
        rivals = Counter(left.values())
        return {name: spare[key] for name, key in left.items() if rivals[key] == 1}
