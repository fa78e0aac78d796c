"""Finds the CUDA driver and NVRTC, neither of which is needed until CUDA is asked for."""

import contextlib
import ctypes
import functools
import os

import torch

from vicinal import _core


def find_gpu(device: torch.device) -> torch.device:
    """`device` if it names a GPU by its index, and otherwise the current one."""
    _require_gpu()
    is_named = device.type == "cuda" and device.index is not None
    return device if is_named else torch.device("cuda", torch.cuda.current_device())


def _require_gpu() -> None:
    if torch.version.cuda is None:
        raise RuntimeError(f"PyTorch {torch.__version__} was built without CUDA; install a build that has it")
    if not torch.cuda.is_available():
        driver_path()
        raise RuntimeError("PyTorch finds no usable GPU; see `nvidia-smi` and CUDA_VISIBLE_DEVICES")


@functools.cache
def open_device(index: int) -> _core.CudaDevice:
    _require_gpu()
    return _core.CudaDevice(driver_path(), index, nvrtc_path())


@functools.cache
def driver_path() -> str:
    return _load("cuda", "the CUDA driver (libcuda.so.1)", "install NVIDIA's driver")


@functools.cache
def nvrtc_path() -> str:
    """Of PyTorch's major version of CUDA, which is the only one whose cubins the driver is known to load."""
    major = int(torch.version.cuda.partition(".")[0]) if torch.version.cuda else None
    package = {None: "", 11: "-cu11", 12: "-cu12"}.get(major, f"=={major}.*")
    remedy = f"install it with `pip install 'nvidia-cuda-nvrtc{package}'`"
    path = _load("nvrtc", "NVRTC", remedy)
    if major is not None and _version(path)[0] != major:
        try:
            # Pathfinder cannot be asked for a version, but the loader can.
            path = ctypes.CDLL(f"libnvrtc.so.{major}")._name
        except OSError:
            raise RuntimeError(
                f"PyTorch uses CUDA {major}, but the only NVRTC found is {path}; {remedy}"
            ) from None
    # NVRTC 13.0 does not look beside itself for this, and pathfinder helps only if it loads NVRTC first.
    with contextlib.suppress(OSError):
        ctypes.CDLL(os.path.join(os.path.dirname(path), "libnvrtc-builtins.so.{}.{}".format(*_version(path))))
    return path


def _load(name: str, described: str, remedy: str) -> str:
    try:
        from cuda import pathfinder
    except ImportError as error:
        raise RuntimeError(f"finding {described} needs `pip install cuda-pathfinder`") from error
    try:
        return str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except pathfinder.DynamicLibNotFoundError as error:
        raise RuntimeError(f"{described} was not found; {remedy}") from error


def _version(nvrtc: str) -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(nvrtc).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value
