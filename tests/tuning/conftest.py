from tests.tuning.shortcuts import in_process, untimed  # noqa: F401
