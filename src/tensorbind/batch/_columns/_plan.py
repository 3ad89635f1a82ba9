"""Deciding, once for each set of columns, what feeds each of the model's inputs."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Any

from tensorbind._base.messages import short_repr, short_reprs
from tensorbind.batch._column_names import letters, require
from tensorbind.batch._columns._cells import is_bytes, size_of
from tensorbind.batch._columns._column_options import ColumnOptions
from tensorbind.batch._columns._feeding import (
    ExampleFeed,
    ImageFeed,
    RecordFeed,
    Source,
    TensorFeed,
)
from tensorbind.batch._columns._folder_columns import is_from_folder
from tensorbind.batch._columns._guessing import fitting_columns, holds_paths, is_scalar
from tensorbind.batch._columns._images import Pixels
from tensorbind.batch._columns._sources import Sources
from tensorbind.errors import InvalidArgumentError, UnimplementedError
from tensorbind.formats.saved_model import Feature, StringInput, TensorInfo
from tensorbind.model import Signature, missing_inputs

_ENCODED = re.compile(r"encoded|bytes|raw", re.IGNORECASE)
_LONG_LISTING = 2000


class Plan:
    """`feeds` make inputs from a batch, and `fixed` are inputs that have no row. `notes` say what
    was decided that a user should know. `number_columns` has the dtype of each that is fed as
    numbers. It `has_new_matches` if a column met a name by its `letters`, as it did not in the
    first releases. Columns that are `unprepared` are used only by name."""

    def __init__(
        self,
        signature: Signature,
        decodings: Mapping[str, StringInput | None],
        options: ColumnOptions,
        batch: Any,
        threads: int | None = None,
        unprepared: Collection[str] = (),
    ) -> None:
        self._signature, self._threads, self._unprepared = signature, threads, set(unprepared)
        self._columns: list[str] = batch.schema.names
        self._batch, self._options, self._decodings = batch, options, decodings
        self.kept = list(dict.fromkeys(require(name, self._columns) for name in options.keep))
        self.feeds: dict[str, Callable[[Any], Any]] = {}
        self.fixed: dict[str, Any] = {}
        self.notes: list[str] = []
        self.number_columns: dict[str, str] = {}
        self.has_new_matches = False
        files = [require(name, self._columns) for name in options.files]
        self._files = [name for name in files if self._holds_bytes(Source([name]))]
        self._in_folders = {field.name for field in batch.schema if is_from_folder(field)}
        self._used: set[str] = set()
        self._missing: list[str] = []
        features = [name for each in decodings.values() if each for name in each.features]
        targets = list(dict.fromkeys([*signature.inputs, *features]))
        self._features = set(features)
        self._sources = Sources(targets, self._columns, options)
        for name, info in signature.inputs.items():
            self._match(name, info, self._sources.exact(name))
        # The columns Input 1 and Input 2 are two values for input_1, not its own and a stranger.
        if not self._files:
            self._guess(is_sure=lambda x: len(x.columns) > 1 or self._holds_bytes(x))
        for name, info in signature.inputs.items():
            if name not in self.feeds and self._sources.alike(name):
                self._match(name, info, self._source(name))
        self._give_files()
        self._guess(is_sure=lambda source: True)
        for name in self._needed():
            if self._kind(name) == "example":
                self._examples(name, signature.inputs[name])
            else:
                self._missing.append(name)
        if self._missing or not self.feeds:
            raise self._missing_error()
        if idle := [name for name in self._idle_files() if name not in self._unprepared]:
            raise InvalidArgumentError(
                f"the files in column {short_repr(idle[0])} feed none of {short_reprs(targets)}; "
                "choose one with --map NAME=COLUMN (map=)"
            )
        self.columns_used = [column for column in self._columns if column in self._used]
        self.makes_pixels = any(isinstance(feed, ImageFeed) for feed in self.feeds.values())
        self._note_idle_image_options()
        del self._batch

    def _needed(self) -> list[str]:
        """Inputs that are inner tensors, or that the outputs do not use, may be left."""
        unfed = missing_inputs(self._signature, [*self.feeds, *self.fixed])
        return [name for name in unfed if name in self._signature.inputs]

    def _kind(self, name: str) -> str:
        decoding = self._decodings.get(name)
        return decoding.kind if decoding else ""

    def _match(self, name: str, info: TensorInfo, source: Source | None) -> None:
        if info.kind == "composite" or (info.kind == "ragged" and len(info.tensors) > 2):
            return
        if name in self._sources.set and (not info.shape or info.shape[0] is not None):
            self.fixed[name] = _literal(self._sources.set[name], info.dtype)
            return
        # A column that is named like a tf.Example input is a feature, unless it holds records.
        if source and self._kind(name) == "example" and name not in self._sources.map:
            source = source if self._holds_bytes(source) else None
        if source:
            self._feed(name, info, source)

    def _feed(self, name: str, info: TensorInfo, source: Source) -> None:
        self._use(source, info.dtype)
        if self._holds_bytes(source) and _takes_pixels(info):
            options, engines = self._options, self._signature.engines
            size, scale = options.image_size, options.image_scale
            pixels = Pixels(name, info, size, scale, engines, self._threads, options.resize)
            self.feeds[name] = ImageFeed(source.columns[0], pixels)
            return
        decodes = _takes_pixels(info) or self._kind(name) in ("image", "base64_image", "wav")
        if decodes and source.columns and holds_paths(self._batch[source.columns[0]]):
            raise InvalidArgumentError(
                f"column {short_repr(source.columns[0])} holds paths, but input {short_repr(name)} "
                "takes what is in the files; name the column with --files COLUMN (files=)"
            )
        has_files = any(column in self._files for column in source.columns)
        if has_files and (info.dtype != "string" or self._kind(name) == "path"):
            takes = "paths, and reads the files itself" if info.dtype == "string" else info
            raise InvalidArgumentError(
                f"--files (files=) gives bytes or pixels, but input {short_repr(name)} takes "
                f"{takes}; leave --files out"
            )
        feed = TensorFeed(info, source, "base64" in self._kind(name), takes_blanks=not has_files)
        self.feeds[name] = feed
        if (decoding := self._decodings.get(name)) and decoding.features and self._in_folders:
            self._add_folder_features(name, feed, decoding.features)

    def _add_folder_features(
        self, name: str, records: TensorFeed, features: Mapping[str, Feature]
    ) -> None:
        """Records that were written by partition lack the features that their folders name."""
        defaults: dict[str, tuple[Feature, Source]] = {}
        overrides: dict[str, tuple[Feature, Source]] = {}
        for key, feature in features.items():
            source = self._source(key)
            if source and source.columns and self._in_folders.issuperset(source.columns):
                self._use(source, feature.dtype)
                if key in self._sources.map:
                    overrides[key] = feature, source
                else:  # a record may have its own
                    defaults[key] = dataclasses.replace(feature, required=False), source
        if defaults or overrides:
            before, after = (ExampleFeed(records.info, each) for each in (defaults, overrides))
            self.feeds[name] = RecordFeed(before, records, after)

    def _use(self, source: Source, dtype: str) -> None:
        self._used.update(source.columns)
        if dtype != "string":
            self.number_columns.update(dict.fromkeys(source.columns, dtype))

    def _source(self, name: str) -> Source | None:
        alike = self._sources.alike(name)
        self.has_new_matches |= alike is not None
        return alike or self._sources.exact(name)

    def _examples(self, name: str, info: TensorInfo) -> None:
        decoding = self._decodings[name]
        if not decoding or not (features := decoding.features):
            raise UnimplementedError(
                f"the features of input {short_repr(name)} are not stated in the graph; score a "
                "TFRecord file of tf.Examples"
            )
        sources = {key: self._source(key) for key in features}
        for key, source in sources.items():
            if source:
                self._use(source, features[key].dtype)
        texts = [key for key in features if not sources[key] and features[key].dtype == "string"]
        required = [key for key in texts if features[key].required]
        takers = _fewest(texts, required, list(filter(_ENCODED.search, required or texts)))
        if len(files := self._idle_files()) == len(takers) == 1:
            sources[takers[0]] = Source(files)
            self._used.update(files)
        absent = [key for key in features if sources[key] is None]
        self._missing += [
            key for key in absent if features[key].required or len(absent) == len(features)
        ]
        if optional := [key for key in absent if not features[key].required]:
            listed, doubt = short_reprs(optional, _LONG_LISTING), self._sources.doubt(optional)
            self.notes.append(f"no column for the optional features {listed}{doubt}")
        matched = {key: (features[key], source) for key, source in sources.items() if source}
        self.feeds[name] = ExampleFeed(info, matched)

    def _idle_files(self) -> list[str]:
        return [column for column in self._files if column not in self._used]

    def _give_files(self) -> None:
        """One column of files that is left goes to the one input that is left for it."""
        if len(files := self._idle_files()) != 1:
            return
        inputs, needed = self._signature.inputs, self._needed()
        texts = [x for x in needed if inputs[x].dtype == "string" and self._kind(x) != "example"]
        grids = [name for name in needed if _takes_pixels(inputs[name])]
        if files[0] in self._unprepared and self._free() and not self._options.image_scale:
            grids = []  # `prepare` has decoded the files
        images = [name for name in grids if len(inputs[name].shape or ()) == 4]
        takers = _fewest(texts + grids, [name for name in texts if self._kind(name)] + images)
        if not takers and len(needed) == 1 and not (self._unprepared or self._kind(needed[0])):
            takers = needed  # which refuses them, and says why
        if len(takers) == 1:
            self._feed(takers[0], inputs[takers[0]], Source(files))

    def _free(self) -> list[str]:
        counts = Counter(self._columns)
        taken = {*self._used, *self._in_folders, *self._unprepared, *self._files}
        return [column for column in counts if counts[column] == 1 and column not in taken]

    def _guess(self, is_sure: Callable[[Source], bool]) -> None:
        """The one input that is left takes the columns that are left, if they fit it exactly."""
        if len(needed := self._needed()) != 1:
            return
        name, info, free = needed[0], self._signature.inputs[needed[0]], self._free()
        files = [column for column in free if self._holds_bytes(Source([column]))]
        if self._kind(name) == "example":
            features = set(map(letters, self._features))
            files = [column for column in files if letters(column) not in features]
        if len(files) == 1:
            self._feed(name, info, Source(files))
        if len(files) == 1 or self._kind(name) == "example":
            return
        size = size_of((info.shape or (None, None))[1:]) or 1
        columns = fitting_columns(self._batch, free, self.kept, size, info.dtype)
        if not columns or not is_sure(Source(columns)):
            return
        # Where other inputs have columns of their names, a single one with another name is more
        # likely a stranger to the model than this input's own.
        has_others = self._used - self._in_folders
        if has_others and len(columns) == 1 and is_scalar(self._batch[columns[0]]):
            return
        self._feed(name, info, Source(columns))
        if len(self._columns) - len(self._in_folders | self._unprepared) > 1:
            self.notes.append(
                f"input {short_repr(name)} is fed from {short_reprs(columns, _LONG_LISTING)}"
            )

    def _holds_bytes(self, source: Source) -> bool:
        return len(source.columns) == 1 and is_bytes(self._batch[source.columns[0]].type)

    def _note_idle_image_options(self) -> None:
        if self.makes_pixels:
            return
        no_pixels = "since no input takes the pixels of image files"
        if self._options.image_size or self._options.image_scale:
            self.notes.append(f"--image-size and --image-scale have no effect, {no_pixels}")
        if self._options.resize and any("image" in self._kind(name) for name in self.feeds):
            self.notes.append(
                "--resize has no effect, since the model takes the bytes of image files and "
                "resizes them itself"
            )
        elif self._options.resize:
            self.notes.append(f"--resize has no effect, {no_pixels}")

    def _missing_error(self) -> InvalidArgumentError:
        inputs = self._signature.inputs
        names = self._missing or list(inputs)
        if not names:
            return InvalidArgumentError(
                f"signature {short_repr(self._signature.key)} has no input to score"
            )
        wanted = ", ".join(
            f"{short_repr(name)} ({inputs[name]})" if name in inputs else short_repr(name)
            for name in names
        )
        takes_files = any(
            "image" in self._kind(name) or len(inputs[name].shape or ()) == 4
            for name in names
            if name in inputs and not self._files
        )
        paths = "; for a column of paths, use --files COLUMN (files=)" if takes_files else ""
        return InvalidArgumentError(
            f"no column for {wanted}; the columns are {short_reprs(self._columns)}"
            f"{self._sources.doubt(names)}; name one or more with --map NAME=COLUMN,... (map=), "
            f"or give a value with --set NAME=VALUE (set=){paths}"
        )


def _takes_pixels(info: TensorInfo) -> bool:
    return info.dtype != "string" and (not info.shape or len(info.shape) > 2)


def _fewest(*choices: list[str]) -> list[str]:
    return min(filter(None, choices), key=len, default=[])


def _literal(value: Any, dtype: str) -> Any:
    """A value for a whole batch, which the command line gives as text."""
    if dtype == "string" or not isinstance(value, str):
        return value
    try:
        # As a float, 9007199254740993.0 would become another integer.
        return json.loads(value.lower(), parse_float=Decimal if "int" in dtype else float)
    except (ValueError, ArithmeticError, RecursionError):
        raise InvalidArgumentError(
            f"expected {dtype} to set, but got {short_repr(value)}"
        ) from None
