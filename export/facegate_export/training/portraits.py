"""Packed portraits as tensors."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from facegate.backends.cpu import usable_cores
from facegate_export.data.packs import Crop
from facegate_export.progress import progress
from facegate_export.training.augment.faces import cut
from facegate_export.training.devices import part_size, side_by_side


class Portraits:
    """A GPU is too fast to wait for decoding, so it holds them all decoded, at 48 kB each."""

    def __init__(self, crops: Sequence[Crop], device: torch.device) -> None:
        self.crops, self.device = crops, device
        self._decoded: Tensor | None = None
        if device.type == "cuda":
            self._decoded = torch.cat([self._decode(part).to(device) for part in torch.arange(len(crops)).split(4096)])

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """RGB in [0, 1], channels first."""
        return (self._decode(indices) if self._decoded is None else self._decoded[indices.to(self.device)]) / 255

    def read(self, network: Callable[[Tensor], Tensor], size: int, doing: str) -> Tensor:
        """What a network makes of every portrait's plain crop."""
        parts = torch.arange(len(self)).split(part_size(self.device))
        with side_by_side(self.device.type == "cpu") as each:
            outputs = each(torch.no_grad()(lambda part: network(cut(self[part], size)).cpu()), parts)
            return torch.cat(list(progress(outputs, doing, len(parts))))

    def _decode(self, indices: Tensor) -> Tensor:
        with ThreadPoolExecutor(usable_cores()) as pool:
            bgr = np.stack(list(pool.map(lambda index: self.crops[index].portrait, indices.tolist())))
        return torch.from_numpy(bgr).flip(3).permute(0, 3, 1, 2).contiguous()


def shuffled(count: int, step: int, batch: int, seed: int) -> Tensor:
    """One step's indices. Each comes once in an epoch, and every epoch has its own order."""
    places = range(step * batch, (step + 1) * batch)
    return torch.tensor([_order(count, seed, place // count)[place % count] for place in places])


@lru_cache(maxsize=4)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed + 7919 * epoch)).tolist()
