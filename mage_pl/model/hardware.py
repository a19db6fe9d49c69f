"""Choices that follow from the machine."""

import ctypes
import math
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

import torch

from mage_pl.core.errors import ConfigError

_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def best_precision(accelerator: object) -> Literal["bf16-mixed", "32-true"]:
    """bfloat16 where the hardware computes in it. Emulated, it is several times slower."""
    if accelerator != "cpu" and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return "bf16-mixed" if native else "32-true"


def dtype(precision: str) -> torch.dtype:
    """What a model computes in, at one of Lightning's precisions."""
    if precision not in _DTYPES:
        raise ConfigError(f"trainer.precision must be {' or '.join(_DTYPES)}, got {precision}")
    return _DTYPES[precision]


def gpu_number(device: torch.device) -> int | None:
    return device.index or 0 if device.type == "cuda" else None


def memory() -> float:
    """The most bytes that weights could take here: the memory, its swap, and that of any GPUs."""
    try:
        sizes = dict(re.findall(r"(\w+): *(\d+) kB", Path("/proc/meminfo").read_text()))
        host, swap = (1024 * int(sizes[name]) for name in ("MemTotal", "SwapTotal"))
    except (OSError, KeyError):  # it is not Linux
        return math.inf
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's
        with suppress(OSError, ValueError):
            host = min(host, int(Path("/sys/fs/cgroup", name).read_text()))
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return host + swap + sum(int(gpu.total_memory) for gpu in gpus)


def reuse_freed_memory() -> None:
    """Stop glibc from giving large tensors back to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
