"""Why a machine with NVIDIA's driver has no GPU among the runtime's devices."""

import os
from pathlib import Path

from tensorbind._base import discovery
from tensorbind._native import cuda
from tensorbind.core.runtime import kernel_defs

_DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia/version")


def why_no_gpu(runtime_folder: Path) -> list[str]:
    """Each cause, with its remedy. None if there is no driver, or the user has hidden the GPUs."""
    if cuda.is_hidden():
        return []
    unopened = cuda.open_error(cuda.DRIVER)
    if unopened and not any(map(os.path.exists, _DRIVER_FILES)):
        return []
    causes = _causes(runtime_folder, unopened)
    return [f"NVIDIA's driver is here, but no GPU is in use: {cause}" for cause in causes]


def _causes(runtime_folder: Path, driver_unopened: str | None) -> list[str]:
    is_packed = runtime_folder.name == discovery.PACKED
    if not any(kernel.device_type == "GPU" for kernel in kernel_defs("MatMul")):
        remedy = "pack the model again with" if is_packed else "install"
        return [
            f"this runtime was built without CUDA; {remedy} the `tensorflow` wheel, or set "
            "CUDA_VISIBLE_DEVICES=-1 to stay on the CPU"
        ]
    causes = []
    if driver_unopened:
        causes.append(
            f"{driver_unopened[-200:]}; install the driver's libraries, or start the container "
            "with `--gpus all`"
        )
    elif error := cuda.driver_error():
        causes.append(
            f"the driver does not start ({error}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        )
    errors = cuda.library_errors(runtime_folder)
    absent = [name for name, error in errors.items() if error.startswith(f"{name}: cannot open")]
    wanted = "-r requirements-gpu.txt" if is_packed else "'tensorbind[gpu]'"
    if absent:
        causes.append(f"{', '.join(absent)} cannot be found; run `pip install {wanted}`")
    causes += [
        f"{name} does not load ({error[-200:]}); run `pip install --force-reinstall {wanted}`"
        for name, error in errors.items()
        if name not in absent
    ]
    return causes or [
        "the driver and CUDA's libraries load, so the GPU may be too old for this runtime; "
        "TENSORBIND_LOG=info shows the runtime's reason"
    ]
