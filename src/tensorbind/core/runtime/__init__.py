"""What holds for the whole process: settings, devices, ops and their libraries."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_device_spec": "DeviceSpec",
    "_devices": "Device list_devices",
    "_registry": "graph_version kernel_defs op_def runtime_path runtime_version",
    "_session_config": "SessionSettings run_settings session_settings",
}
__getattr__ = offer(__name__, _OFFERED)
