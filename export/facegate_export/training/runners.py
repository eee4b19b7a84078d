"""A PyTorch network in the place of one of the SDK's graphs, so that it is measured by the same code."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from facegate_export.training.portraits import to_rgb


class TorchRunner:
    """For the unified graph. It embeds the face view, and calls nothing live."""

    def __init__(self, embed: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._embed, self._device = embed, device

    @torch.no_grad()
    def run(self, batch: np.ndarray) -> list[np.ndarray]:
        faces = to_rgb(torch.from_numpy(batch[:, 0]).to(self._device)) / 255
        return [self._embed(faces).cpu().numpy(), np.zeros(len(batch), np.float32)]
