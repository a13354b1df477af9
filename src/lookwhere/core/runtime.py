"""Where tensors live, and in what precision."""

import ctypes
import os
import platform
from functools import cache

import torch


@cache
def device() -> torch.device:
    """This process's GPU if there is one, else the processor."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    _keep_freed_memory()
    return torch.device("cpu")


def _keep_freed_memory() -> None:
    """glibc gives freed tensors back to the kernel, and faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def precision(setting: str = "auto") -> torch.dtype:
    """bf16 where the hardware computes in it; emulated, it is slower than fp32."""
    if setting != "auto":
        return torch.bfloat16 if setting == "bf16" else torch.float32
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=dtype == torch.bfloat16)
