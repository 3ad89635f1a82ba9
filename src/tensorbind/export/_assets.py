"""Choosing where a model's assets go, and copying them there."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from tensorbind.core._files import file_errors
from tensorbind.export._names import Names
from tensorbind.export._resave import _copy_files
from tensorbind.saved_model._files import graph_file


class AssetFiles:
    """`names` has each asset's path under `assets/`.

    An asset of another model comes with that model's whole assets folder, since some ops are
    given one file and read its neighbours.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self.names: dict[Path, str] = {}
        self._copies: dict[Path, Path] = {}
        homes = {path: _home(path) for path in paths}
        for path in homes:
            with file_errors("read the asset", path):
                path.stat()
        taken: set[str] = set()
        for home in dict.fromkeys(filter(None, homes.values())):
            with file_errors("read", home):
                entries = {each.name for each in home.iterdir()}
            place = Names(taken).take("model") if entries & taken else ""
            taken |= {place} if place else entries
            self._copies[home] = Path(place)
        names = Names(taken)
        for path, found in homes.items():
            if found:
                self.names[path] = (self._copies[found] / path.relative_to(found)).as_posix()
            else:
                # A message holds only valid text.
                plain = Path(path.name.encode(errors="replace").decode() or "asset")
                self.names[path] = names.take(plain.stem, plain.suffix)
                self._copies[path] = Path(self.names[path])

    def copy_to(self, folder: Path) -> None:
        (folder / "assets").mkdir()
        for source, place in self._copies.items():
            copy(source, folder / "assets" / place, folder)


def copy(source: Path, target: Path, new_model: Path) -> None:
    with file_errors("copy", source):
        if source.is_dir():
            target.mkdir(exist_ok=True)
            _copy_files(source, target, new_model.resolve())
        else:
            shutil.copyfile(source, target)


def _home(path: Path) -> Path | None:
    folders = (each for each in (path, *path.parents) if each.name == "assets")
    return next((each for each in folders if graph_file(each.parent)), None)
