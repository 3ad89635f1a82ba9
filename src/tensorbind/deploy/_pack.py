"""A folder that runs one model where TensorFlow is not installed."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tensorbind import errors
from tensorbind._base import discovery
from tensorbind._base.files import PathLike, as_path, atomic_folder, file_errors
from tensorbind._base.messages import short_reprs, short_str
from tensorbind.deploy import _pack_sources as sources
from tensorbind.deploy._pack_check import check_packed
from tensorbind.deploy._pack_engine import (
    Lowering,
    lowering_of,
    settle_without_weights,
)
from tensorbind.formats.graphdef import (
    GraphIndex,
    installed_libraries,
    installed_package_for,
    names_in,
    package_for,
)
from tensorbind.formats.saved_model import ENGINE_FOLDER, MODEL_PARTS, read_saved_model
from tensorbind.loading import model_folder

# A deployment has the runtime's libraries in place of their package, lowers nothing, and holds
# a SavedModel whatever it was made from.
_NEVER_REQUIRED = ("tensorflow", "onnx", "onnxruntime", "h5py")
# Without the runtime, it opens no C library or checkpoint, and can do without progress bars.
_ONLY_WITH_RUNTIME = ("cffi", "cramjam", "rich")
_FOR_SERVING = re.compile(r"extra == .serve.$")

_LAUNCHER = '''\
#!/usr/bin/env python3
"""tensorbind's commands, on the model in this folder: python launch.py run INPUT=VALUE"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "lib"))

if __name__ == "__main__":
    from tensorbind.cli import main

    arguments = sys.argv[1:]
    if arguments and arguments[0] != "doctor" and not arguments[0].startswith("-"):
        arguments.insert(1, str(HERE / "model"))
    main(arguments, prog_name="launch.py")
'''

_DOCKERFILE = """\
FROM python:{python}-slim
WORKDIR /app
COPY requirements*.txt ./
ARG REQUIREMENTS=requirements.txt
RUN pip install --no-cache-dir -r $REQUIREMENTS
COPY --chown=nobody lib lib
RUN python -m compileall -q lib
COPY licenses licenses
COPY launch.py .
COPY model model
RUN chmod -R a+rX launch.py model
ENV PYTHONPATH=/app/lib
USER nobody
ENTRYPOINT ["python", "launch.py"]
{ending}
"""
_SHOWING = 'CMD ["show"]'
_SERVING = 'EXPOSE 8500 8501\nCMD ["serve", "--host", "0.0.0.0"]'


@dataclass(frozen=True)
class Packed:
    """What was written. Sizes are in bytes; `runtime_version` is None if it was not checked,
    or if TensorFlow is not among the `engines`."""

    path: str
    runtime_version: str | None
    op_libraries: tuple[str, ...]
    sizes: dict[str, int]
    tensorflow_package_size: int | None
    engines: tuple[str, ...]

    def __str__(self) -> str:
        rows = {**self.sizes, "total": sum(self.sizes.values())}
        lines = [f"Packed into {self.path}"]
        lines += [f"  {name:14}{size / 1e6:9,.1f} MB" for name, size in rows.items()]
        if self.tensorflow_package_size:
            lines.append(
                f"The tensorflow package alone is {self.tensorflow_package_size / 1e6:,.1f} MB, "
                "before its dependencies."
            )
        lines.append(f"It runs on {' and '.join(self.engines)}.")
        if self.runtime_version:
            lines.append(f"Its ops were checked against TensorFlow {self.runtime_version}.")
        elif "tensorflow" in self.engines:
            lines.append("Its ops were not checked: the wheel is for another platform.")
        lines.append("In that folder: pip install -r requirements.txt && python launch.py show")
        return "\n".join(lines)


def pack(
    model: PathLike,
    output: PathLike,
    *,
    wheel: PathLike | None = None,
    op_libraries: Sequence[PathLike] = (),
    serves: bool = False,
) -> Packed:
    """Write a deployment of `model` to `output`, which must be new or empty.

    It holds the engines that the model runs on. With a `wheel`, that is TensorFlow alone.
    If it `serves`, it requires the `serve` extra's packages too, and its image starts a server.
    """
    target = as_path(output)
    with file_errors("write", target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise errors.AlreadyExistsError(
                f"expected a new or empty folder, but {short_str(target)} is in use; "
                "choose another, or delete it first"
            )
    given = list(dict.fromkeys(map(as_path, op_libraries)))
    for library in given:
        with file_errors("read", library):
            library.open("rb").close()
    with model_folder(model) as folder:
        saved_model = read_saved_model(folder.path)
        lowering = lowering_of(folder.path, saved_model) if wheel is None else None
        engines: tuple[str, ...] = (lowering.manifest.engine,) if lowering else ()
        files = [file.relative_to(folder.path) for file in _model_files(folder.path)]
        with atomic_folder(target, overwrite=False) as root:
            for file in files:  # copied, so that training in place cannot change a deployment
                if _is_needed(file, lowering):
                    (root / "model" / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(folder.path / file, root / "model" / file)
            _add_tensorbind(root, lowering, serves)
            if lowering and lowering.is_whole:
                settle_without_weights(root / "model", lowering.manifest)
                (root / "lib" / discovery.PACKED).mkdir()
                (root / "lib" / discovery.PACKED_ENGINE).write_text(f"{engines[0]}\n")
                return Packed(str(target), None, (), _sizes(root), None, engines)
            runtime = _add_runtime(root, wheel)
            graphs = saved_model.meta_graphs
            ops = {op for each in graphs for op in GraphIndex(each.graph_def).all_ops()}
            libraries = _add_op_libraries(root, given, ops, runtime.runs_here)
            version = check_packed(root, libraries) if runtime.runs_here else None
            sizes = _sizes(root)
    names = tuple(library.name for library in libraries)
    engines = ("tensorflow", *engines)
    return Packed(str(target), version, names, sizes, runtime.installed_bytes, engines)


def _is_needed(file: Path, lowering: Lowering | None) -> bool:
    if lowering is None:
        return not file.is_relative_to(ENGINE_FOLDER)
    return not (lowering.is_whole and file.is_relative_to("variables"))


def _add_runtime(root: Path, wheel: PathLike | None) -> sources.Runtime:
    site, licences = root / "lib", root / "licenses/tensorflow"
    licences.mkdir(parents=True)
    if wheel is None:
        runtime = sources.from_installation(site, licences)
    else:
        runtime = sources.from_wheel(as_path(wheel), site, licences)
    # TensorFlow has the same licence, Apache 2.0, and its wheel has no file of that alone.
    if not (licences / "LICENSE").exists():
        sources.copy_licences(metadata.distribution("tensorbind"), licences)
    if runtime.cuda:
        lines = ["-r requirements.txt", *runtime.cuda, ""]
        (root / "requirements-gpu.txt").write_text("\n".join(lines))
    return runtime


def _model_files(model: Path) -> list[Path]:
    """The SavedModel's own files, and nothing else that its user keeps in the folder."""
    with file_errors("read", model):
        parts = [model / name for name in MODEL_PARTS if (model / name).exists()]
        pending = [each for each in parts if each.is_dir()]
        files = [each for each in parts if each not in pending]
        while pending:
            for path in pending.pop().iterdir():
                (pending if path.is_dir() and not path.is_symlink() else files).append(path)
    for file in files:
        with file_errors("read", file):
            if not file.is_file():
                raise errors.InvalidArgumentError(
                    f"expected a file, but {short_str(file)} is a device, a link to a folder or "
                    "a broken link; replace it with a copy"
                )
            file.open("rb").close()
    return files


def _add_op_libraries(root: Path, given: list[Path], ops: set[str], runs_here: bool) -> list[Path]:
    # Registering an op twice breaks it, so a library that was given displaces an installed one.
    named = [names_in(library, sorted(ops)) for library in given]
    missing = {op for op in ops.difference(*named) if package_for(op)}
    if missing and not runs_here:
        raise errors.MissingOpError(
            f"the model needs {short_reprs(sorted(missing))}, and the wheel is for another "
            "platform; give that platform's libraries with --op-library"
        )
    installed = installed_libraries(missing)
    for library, (op, *_) in installed.items():
        if package := installed_package_for(op):
            path = [str(folder) for folder in library.parents]
            for found in metadata.distributions(name=package.name, path=path):
                sources.copy_licences(found, root / "licenses" / package.name)
    copies = []
    for index, library in enumerate([*given, *installed]):
        # The number keeps their order, and keeps apart two of one name.
        copies.append(root / "lib" / discovery.PACKED_OPS / f"{index:02}-{library.name}")
        copies[-1].parent.mkdir(exist_ok=True)
        shutil.copyfile(library, copies[-1])
    return copies


def _requirements(package: metadata.Distribution, lowering: Lowering | None) -> list[str]:
    unwanted = [*_NEVER_REQUIRED, *(_ONLY_WITH_RUNTIME if lowering and lowering.is_whole else ())]
    needs = [
        line
        for line in package.requires or ()
        if re.split(r"[^\w.-]", line)[0] not in unwanted and "extra ==" not in line
    ]
    return [*needs, lowering.requirement] if lowering else needs


def _add_tensorbind(root: Path, lowering: Lowering | None, serves: bool) -> None:
    package = metadata.distribution("tensorbind")
    unwanted = shutil.ignore_patterns("__pycache__", "_pyinstaller")
    copy = root / "lib/tensorbind"
    shutil.copytree(
        discovery.SITE / "tensorbind", copy, ignore=unwanted, copy_function=shutil.copyfile
    )
    for folder, _, _ in os.walk(copy):  # copytree keeps a read-only installation's modes
        os.chmod(folder, 0o755)
    needs = _requirements(package, lowering)
    if serves:
        needs += [x.partition(";")[0] for x in package.requires or () if _FOR_SERVING.search(x)]
    fields = ["Metadata-Version: 2.1", "Name: tensorbind", f"Version: {package.version}"]
    info = root / f"lib/tensorbind-{package.version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(
        "\n".join([*fields, *(f"Requires-Dist: {n}" for n in needs), ""])
    )
    sources.copy_licences(package, root / "licenses/tensorbind")
    (root / "requirements.txt").write_text("\n".join([*needs, ""]))
    (root / "launch.py").write_text(_LAUNCHER)
    (root / "launch.py").chmod(0o755)
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    ending = _SERVING if serves else _SHOWING
    (root / "Dockerfile").write_text(_DOCKERFILE.format(python=python, ending=ending))


def _sizes(root: Path) -> dict[str, int]:
    parts = {
        "model/": "model",
        f"lib/{discovery.PACKED_OPS}/": "op libraries",
        f"lib/{discovery.PACKED}/": "runtime",
        "lib/tensorflow": "runtime",
    }
    sizes = dict.fromkeys(["model", "runtime", "op libraries", "the rest"], 0)
    for file in root.rglob("*"):
        if file.is_file():
            name = file.relative_to(root).as_posix()
            part = next((parts[start] for start in parts if name.startswith(start)), "the rest")
            sizes[part] += file.stat().st_size
    return sizes
