"""The first steps of both `load` and `import_model`."""

import contextlib
from collections.abc import Iterable, Iterator

from tensorbind._base.files import PathLike
from tensorbind.formats import opened
from tensorbind.formats.saved_model import StoredModel, tag_set
from tensorbind.loading._folders import model_folder


@contextlib.contextmanager
def opening(
    path: PathLike, tags: str | Iterable[str] | None, deny_ops: str | Iterable[str] | None
) -> Iterator[StoredModel]:
    """The model, checked against `deny_ops`. Its folder is closed only if the block fails."""
    with opened(path) as source:
        folder = model_folder(source)
        try:
            stored = StoredModel(folder, None if tags is None else tag_set(tags))
            if deny_ops is not None:
                from tensorbind.inspection import refuse_denied

                refuse_denied(folder, stored.meta_graph, stored.index, deny_ops)
            yield stored
        except BaseException:
            folder.close()
            raise
