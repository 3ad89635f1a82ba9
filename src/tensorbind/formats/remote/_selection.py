"""Which files at and beside a URL make up its model."""

import re
from collections.abc import Mapping
from pathlib import Path

from tensorbind._base.files import GRAPH_FILES
from tensorbind._base.messages import short_reprs, short_str
from tensorbind.errors import PathNotFoundError, PermissionDeniedError, TensorbindError
from tensorbind.formats.checkpoint import shard_suffixes
from tensorbind.formats.remote._downloads import Downloads, is_plain
from tensorbind.formats.remote._store import Entry, Store
from tensorbind.formats.remote._url import Url
from tensorbind.formats.saved_model import MODEL_PARTS, asset_files, read_saved_model

Children = Mapping[str, Entry | None]

_EXTRAS = ("fingerprint.pb", "assets.extra/tensorbind.json", "assets.extra/tensorbind-order.json")
_KERAS = re.compile(r"(config|metadata)\.json|model(_\d+)?\.weights\.\w+|assets")
_MODEL_FILE = re.compile(r"(?i)[^.].*((?<!\.weights)\.h5|\.hdf5|\.keras|\.tflite)")
_CHECKPOINT_PART = re.compile(r"(.+)\.(meta|index|data-\d{5}-of-\d{5})")
_NEWEST_CHECKPOINT = re.compile(r'^model_checkpoint_path: *"(?:.*[/\\])?(.+)"', re.MULTILINE)
_STEP = re.compile(r"-\d+$")
_STATE_FILE = "checkpoint"
_STATE_BYTES = 2**20


def take_model(store: Store, downloads: Downloads) -> str:
    """Returns the name that stands for the URL among the files, or "" if they are its folder's."""
    url, failure, entry = store.url, None, None
    inside, beside = _Folder(store, downloads, url), _Folder(store, downloads, url.parent)
    name = url.name if is_plain(url.name) and "/" not in url.name else "model"
    try:
        entry = store.stat(url)
    except (PathNotFoundError, PermissionDeniedError) as error:
        failure = error
    # A web server may show a page for a folder, and some tools mark one with an empty object.
    if entry is None or entry.is_page or entry.size == 0:
        is_listable = not isinstance(failure, PathNotFoundError)
        if inside.take_contents(is_listable):
            return ""
    if entry is None:
        if name == url.name and beside.take_checkpoint(name):
            return name
        raise _no_model(url, failure)
    path = downloads.take(name, url, entry)
    if name in GRAPH_FILES:
        beside.take_saved_model(beside.children())
    elif name == _STATE_FILE:
        beside.take_newest_checkpoint(path)
    elif part := _CHECKPOINT_PART.fullmatch(name):
        beside.take_checkpoint(part[1])
    elif ".ckpt" in name:  # the oldest checkpoints are one file, named as the prefix
        beside.take(f"{name}.meta")
    return name


class _Folder:
    """A folder on the server. Its files are kept under `prefix`."""

    def __init__(self, store: Store, downloads: Downloads, url: Url, prefix: str = "") -> None:
        self._store, self._downloads, self._url, self._prefix = store, downloads, url, prefix

    def children(self) -> Children | None:
        """None if the server has no lists, or does not show them to this user."""
        try:
            return self._store.children(self._url)
        except (PathNotFoundError, PermissionDeniedError):
            return None

    def take(self, name: str, entry: Entry | None = None) -> Path | None:
        """None if there is no such file. A server that hides its lists calls that forbidden."""
        self._downloads.admit(self._prefix + name)
        url = self._url.child(name)
        try:
            entry = entry or self._store.stat(url)
        except (PathNotFoundError, PermissionDeniedError):
            return None
        if entry is None or (entry.is_page and not name.startswith("assets/")):
            return None
        return self._downloads.take(self._prefix + name, url, entry)

    def take_contents(self, is_listable: bool) -> bool:
        children = self.children() if is_listable else None
        if self.take_saved_model(children):
            return True
        if not children:
            return False
        versions = [name for name in children if re.fullmatch("[0-9]{1,255}", name)]
        for name in sorted(versions, key=lambda name: (int(name), name), reverse=True):
            version = self._subfolder(name)
            if children[name] is None and version.take_saved_model(version.children()):
                return True
        if "config.json" in children and any(".weights." in name for name in children):
            self._take_listed({k: v for k, v in children.items() if _KERAS.fullmatch(k)})
            return True
        if self._take_tf1(children):
            return True
        files = {k: v for k, v in children.items() if v and _MODEL_FILE.fullmatch(k)}
        if len(files) == 1:
            self._take_listed(files)
            return True
        raise PathNotFoundError(
            f"{short_str(self._url)} has no saved_model.pb, and no numbered version that has; "
            f"pass the URL of a model inside it. It holds {short_reprs(sorted(children))}"
        )

    def take_saved_model(self, children: Children | None) -> bool:
        if children is not None:
            if is_model := any(map(children.get, GRAPH_FILES)):
                self._take_listed({k: v for k, v in children.items() if k in MODEL_PARTS})
            return is_model
        graph = next(filter(None, map(self.take, GRAPH_FILES[:3])), None)
        if graph is None:
            return False
        self._take_variables("variables/variables")
        for name in (*_asset_names(graph), *_EXTRAS):
            self.take(name)
        return True

    def take_checkpoint(self, prefix: str) -> bool:
        """A graph is often saved once, and the values at each step: "model.meta", "model-500"."""
        has_graph = self.take(f"{prefix}.meta") is not None
        has_values = self._take_variables(prefix)
        if has_values and not has_graph:
            self._take_graphs(self.children() or {})
        elif has_graph and not has_values and (state := self.take(_STATE_FILE)):
            self._take_variables(_newest_prefix(state) or prefix)
        return has_graph or has_values

    def take_newest_checkpoint(self, state: Path) -> bool:
        prefix = _newest_prefix(state)
        return prefix is not None and self.take_checkpoint(prefix)

    def _take_tf1(self, children: Children) -> bool:
        """The newest checkpoint, or else the graphs."""
        state = self.take(_STATE_FILE) if children.get(_STATE_FILE) else None
        if state and self.take_newest_checkpoint(state):
            return True
        prefixes = [name.removesuffix(".index") for name in children if name.endswith(".index")]
        if len({_STEP.sub("", each) for each in prefixes}) == 1:
            return self.take_checkpoint(max(prefixes, key=lambda each: (len(each), each)))
        return not prefixes and self._take_graphs(children)

    def _take_graphs(self, children: Children) -> bool:
        for suffixes in ((".meta",), (".pb", ".pbtxt")):
            if graphs := {k: v for k, v in children.items() if v and k.endswith(suffixes)}:
                self._take_listed(graphs)
                return True
        return False

    def _take_variables(self, prefix: str) -> bool:
        if (index := self.take(f"{prefix}.index")) is None:
            return self.take(prefix) is not None
        for suffix in shard_suffixes(index):
            self.take(prefix + suffix)
        return True

    def _take_listed(self, children: Children) -> None:
        for name, entry in children.items():
            if entry is None:
                folder = self._subfolder(name)
                folder._take_listed(self._store.children(folder._url) or {})
            else:
                self.take(name, entry)

    def _subfolder(self, name: str) -> "_Folder":
        self._downloads.admit(self._prefix + name)
        prefix = f"{self._prefix}{name}/"
        return _Folder(self._store, self._downloads, self._url.child(name), prefix)


def _asset_names(graph: Path) -> list[str]:
    try:
        graphs = read_saved_model(graph.parent).meta_graphs
        return sorted({f"assets/{file.filename}" for each in graphs for file in asset_files(each)})
    except TensorbindError:  # whatever opens the model reports it
        return []


def _newest_prefix(state: Path) -> str | None:
    with state.open(encoding="utf-8", errors="replace") as file:
        found = _NEWEST_CHECKPOINT.search(file.read(_STATE_BYTES))
    return found[1] if found else None


def _no_model(url: Url, failure: TensorbindError | None) -> TensorbindError:
    if url.is_web and isinstance(failure, PathNotFoundError):
        return PathNotFoundError(
            f"{short_str(url)} does not exist, and has no saved_model.pb under it; check the URL, "
            "and for a folder of numbered versions add the version's number"
        )
    return failure or PathNotFoundError(
        f"{short_str(url)} is empty or cannot be listed; pass the URL of a model inside it"
    )
