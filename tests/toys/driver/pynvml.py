"""A simulated NVIDIA driver. `$TOY_GPUS` lists its UUIDs; it refuses a GPU listed as `refused`."""

import os


class NVMLError(Exception):
    pass


def nvmlInit():
    pass


def nvmlShutdown():
    pass


def nvmlDeviceGetCount():
    return len(os.environ["TOY_GPUS"].split())


def nvmlDeviceGetHandleByIndex(index):
    if nvmlDeviceGetUUID(index) == "refused":
        raise NVMLError("Insufficient Permissions")
    return index


def nvmlDeviceGetUUID(handle):
    return os.environ["TOY_GPUS"].split()[handle]
