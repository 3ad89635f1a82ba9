"""The tasks of a child that need ONNX, which other children are spared importing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorbind.formats.saved_model import Manifest
from tensorbind.ir import Model
from tensorbind.lowering import Partition, partition, prepare, standalone, write_engine_files
from tensorbind.model import SavedModelBundle
from tensorbind.tuning.optimize._building import write_rewritten
from tensorbind.tuning.optimize._onnx_file import write_verified
from tensorbind.tuning.precision import Bounds, Calls, Plan, choose_layers, with_plan
from tensorbind.tuning.verifying import Recording


class LoweringTasks:
    def __init__(
        self, job: dict[str, Any], model: Model, recording: Callable[[], Recording]
    ) -> None:
        self._job, self._model, self._recording = job, model, recording
        self._partitions: dict[tuple[str, ...], Partition] = {}

    def _partitioned(self, skipped: list[str]) -> tuple[Model, dict[str, int], Partition]:
        model = self._model.copy()
        counts = prepare(model, skipped)
        found = self._partitions[tuple(skipped)] = partition(model, self._recording().first_calls())
        return model, counts, found

    def _partition(self, skipped: list[str]) -> Partition:
        # This child is a new one if another engine has crashed the last.
        return self._partitions.get(tuple(skipped)) or self._partitioned(skipped)[2]

    def lower(self, folder: str, skipped: list[str], skipped_later: list[str]) -> dict[str, object]:
        """Say what can be lowered. A graph is written only if it needs stages of its own."""
        model, counts, found = self._partitioned(skipped)
        stages = {
            key: [stage.file is not None for stage in route.stages]
            for key, route in found.routes.items()
        }
        if not all(map(all, stages.values())):
            write_rewritten(model, Path(folder), skipped_later)
        return {"counts": counts, "stages": stages, "kept_back": found.kept_back}

    def write_lowered(
        self,
        folder: str,
        engine: str,
        skipped: list[str],
        keys: list[str],
        threads: int | None,
        precision: str,
        plan: Plan | None,
    ) -> None:
        """Add an engine's files for these signatures to a folder that has the graph."""
        found = self._partition(skipped)
        routes, models = {key: found.routes[key] for key in keys}, found.models_of(keys)
        manifest = Manifest(engine, precision, routes, threads)
        models = models if plan is None else with_plan(models, plan)
        write_engine_files(Path(folder), manifest, models, self._job["tags"])

    def same_as_first(self, skipped: list[str]) -> list[str]:
        """The first signature, and those that are one and the same ONNX model as it is."""
        routes, main = self._partition(skipped).routes, self._job["signatures"][0]
        files = {key: [stage.file for stage in route.stages] for key, route in routes.items()}
        return (
            [key for key in files if files[key] == files[main]] if routes[main].is_whole else [main]
        )

    def plan_for(
        self, loaded: SavedModelBundle, skipped: list[str], calls: Calls, bounds: Bounds
    ) -> Plan:
        key = self._job["signatures"][0]
        models = self._partition(skipped).models_of([key])
        return choose_layers(loaded, key, models, calls, self._recording().random[key], bounds)

    def check_convertible(self) -> None:
        """Raises if the only signature does not lower whole."""
        (key,) = self._job["signatures"]
        standalone(self._model.copy(), key, dict.fromkeys(self._model.signatures[key].inputs), {})

    def write_onnx(self, file: str) -> dict[str, object]:
        (key,) = self._job["signatures"]
        return write_verified(
            self._model, key, self._recording(), Path(file), self._job["tolerance"]
        )
