"""Refuse a request that cannot fit in memory, before anything is allocated."""

from pathlib import Path

import torch

from dymag_ode.errors import LimitError

ALWAYS_FITS = 2**27
_CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory(device: torch.device | None = None) -> int:
    """Bytes that this process can still take, on the host unless a CUDA device is named."""
    if device is not None and device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    import psutil

    limits = [
        text for path in _CONTAINER_LIMITS if path.exists() and (text := path.read_text("ascii").strip()).isdigit()
    ]
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(int(limit) - used for limit in limits)])


def require_memory(size: int, what: str, remedy: str, device: torch.device | None = None) -> None:
    """Raise a `LimitError` unless `size` bytes are free."""
    if size > ALWAYS_FITS and size > (free := free_memory(device)):
        raise LimitError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB is free. {remedy}"
        )
