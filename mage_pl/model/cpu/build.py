"""Compiles the kernels for this CPU, which takes a few seconds, and calls them."""

import ctypes
import logging
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

log = logging.getLogger(__name__)
_SOURCES = [str(path) for path in sorted(Path(__file__).parent.glob("*.cpp"))]
_TYPES = {torch.float32: "float", torch.bfloat16: "Bf16"}
_FLAGS = ("-std=c++17", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-Wno-psabi")


def available(device: torch.device, dtype: torch.dtype) -> bool:
    wanted = device.type == "cpu" and dtype in _TYPES and os.environ.get("MAGE_KERNELS") != "0"
    return wanted and _library(dtype) is not None


def has(name: str, dtype: torch.dtype) -> bool:
    """Some kernels are built only for some CPUs."""
    return hasattr(_library(dtype), name)


def call(name: str, dtype: torch.dtype, *arguments: Tensor | int | float) -> None:
    """Nothing is checked: tensors must be contiguous, and of the type that the kernel names."""
    getattr(_library(dtype), name)(*[_for_c(argument) for argument in arguments])


def _for_c(value: Tensor | int | float) -> object:
    if type(value) is int:
        return ctypes.c_long(value)
    if isinstance(value, Tensor):
        return ctypes.c_void_p(value.data_ptr())
    return ctypes.c_double(value)


@cache
def _library(dtype: torch.dtype) -> ctypes.CDLL | None:
    """It is never stored, as machines that share a home folder need not share a kind of CPU."""
    compiler = os.environ.get("CXX") or "g++"
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            built = os.path.join(folder, "kernels.so")
            kind = f"-DT={_TYPES[dtype]}", f"-DT_BYTES={dtype.itemsize}"
            command = [compiler, *_FLAGS, *kind, *_SOURCES, "-o", built]
            subprocess.run(command, check=True, capture_output=True, timeout=300)
            return ctypes.CDLL(built)
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("Training will be slower: %s could not build the CPU kernels.", compiler)
        log.debug("%s", getattr(error, "stderr", error))
        return None
