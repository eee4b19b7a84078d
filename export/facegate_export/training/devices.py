"""Where training runs."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from facegate.errors import InputError

# A task's work is cut into parts of this many faces on a CPU, where they fit the cache.
CPU_PART = 16

Mapper = Callable[..., Iterator[Any]]


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cuda", "cpu"):
        raise InputError(f"the device must be auto, cuda or cpu, got {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch sees no CUDA device: check the driver and that torch was built with CUDA")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def part_size(device: torch.device) -> int:
    return CPU_PART if device.type == "cpu" else 1024


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


@contextmanager
def side_by_side(enabled: bool) -> Iterator[Mapper]:
    """A `map` that gives each core a job of its own. On small matrices that beats sharing out every operation."""
    if not enabled:
        yield map
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool.map
    finally:
        torch.set_num_threads(threads)
