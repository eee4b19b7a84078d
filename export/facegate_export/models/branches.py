"""Liveness branches: one block's patch tokens in, one logit out. Positive is live."""

import math

from torch import Tensor, nn


class MlpBranch(nn.Module):
    """Three linear layers. The first sees each patch, so that local cues survive the pooling."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.fc1, self.fc2, self.fc3 = nn.Linear(width, 128), nn.Linear(128, 64), nn.Linear(64, 1)

    def forward(self, patches: Tensor) -> Tensor:
        pooled = self.fc1(self.norm(patches)).relu().float().mean(1).to(patches.dtype)
        return self.fc3(self.fc2(pooled).relu()).squeeze(1)


class CnnBranch(nn.Module):
    """Two strided convolutions over the grid of patches, each with pooling, then two linear layers."""

    def __init__(self, width: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.norm = nn.LayerNorm(width)
        self.conv1, self.conv2 = nn.Conv2d(width, 128, 3, 2, 1), nn.Conv2d(128, 64, 3, 2, 1)
        self.pool = nn.MaxPool2d(2, ceil_mode=True)
        self.fc1, self.fc2 = nn.Linear(64 * math.ceil(grid / 16) ** 2, 64), nn.Linear(64, 1)

    def forward(self, patches: Tensor) -> Tensor:
        x = self.norm(patches).transpose(1, 2).unflatten(2, (self.grid, self.grid))
        x = self.pool(self.conv2(self.pool(self.conv1(x).relu())).relu())
        return self.fc2(self.fc1(x.flatten(1)).relu()).squeeze(1)


class ClassTokenHead(nn.Linear):
    """What the paper's baselines have in place of a branch."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 1)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, class_tokens: Tensor) -> Tensor:
        return super().forward(class_tokens).squeeze(1)
