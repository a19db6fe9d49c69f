"""Choices that follow from the machine."""

import ctypes
import platform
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


def reuse_freed_memory() -> None:
    """Stop glibc from giving large tensors back to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
