"""Batches of live faces and attacks, mixed so that neither the camera nor the cropping gives the label away."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from facegate.errors import InputError
from facegate_export.data.packs import Crop, in_view
from facegate_export.training.augment import attacks
from facegate_export.training.augment import faces as augment
from facegate_export.training.augment.optics import cheap_camera
from facegate_export.training.portraits import Portraits

LOT = 16  # crops, half of them live
_FEWEST_PEOPLE, _MOST_PEOPLE = 36, 400  # a source counts by the root of its people, within these
_SMALL_SOURCE = 200  # live crops

Lot = tuple[Tensor, Tensor]  # crops, and 1 for each live one


class LivenessData:
    """Each real attack comes with a live face of the same sources. Each simulated one comes with any live face."""

    def __init__(
        self, sources: Sequence[Sequence[Crop]], field: float, size: int, device: torch.device, simulate: bool = True
    ) -> None:
        sources = [crops for source in sources if (crops := in_view(source, field))]
        crops = [crop for source in sources for crop in source]
        live = np.array([crop.live for crop in crops], bool)
        if live.all() or not live.any():
            raise InputError(
                f"the {'face' if field == 1 else 'wide'} view needs both live faces and attacks to train on; "
                f"the data has {live.sum()} and {(~live).sum()}"
            )
        self.portraits, self.size, self.wide = Portraits(crops, size, device), size, field != 1
        self._real = LOT // 2 if not simulate else LOT // 8 if self.wide else LOT // 4
        chances = torch.cat([_chances(source) for source in sources], 1)
        self._attack, self._live = chances[0], chances[1]
        self._matched = chances[2] if chances[2].any() else self._live

    def draw(self) -> Lot:
        crops = [self._crops(self._matched, self._real), self._crops(self._attack, self._real)]
        if count := LOT // 2 - self._real:
            shown = self._crops(self._live, count)
            fake = attacks.hold_up(shown, self._crops(self._live, count)) if self.wide else attacks.recapture(shown)
            crops = [self._crops(self._live, count), *crops, fake]
        batch = torch.cat(crops)
        if self.wide:
            filmed = cheap_camera(augment.run_off_frame_wide(batch), max_blur=1.2)
        else:
            filmed = augment.run_off_frame(cheap_camera(batch, max_blur=1.6))
        return filmed, (torch.arange(LOT, device=batch.device) < LOT // 2).float()

    def _crops(self, chances: Tensor, count: int) -> Tensor:
        portraits = self.portraits[torch.multinomial(chances, count, replacement=True)]
        if self.wide:
            return augment.cut(portraits, self.size, jitter=1.5)
        # Black margins come with tight source pictures, so both classes get them.
        return augment.cut(augment.replace_margins(portraits, 0 * portraits, tighten=0.75), self.size, jitter=1.0)


def liveness_loss(logits: Tensor, live: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), 0.02 + 0.96 * live)


def _chances(source: Sequence[Crop]) -> Tensor:
    """3 x crops: the weight of each as an attack, as a live face, and as the live match of an attack."""
    live = torch.tensor([crop.live for crop in source])
    people = len({crop.labels.identity or index for index, crop in enumerate(source)})
    weight = float(np.clip(people, _FEWEST_PEOPLE, _MOST_PEOPLE)) ** 0.5
    as_live = weight * live / (live.sum() + _SMALL_SOURCE)
    return torch.stack([weight * ~live / (~live).sum().clamp(min=1), as_live, as_live * ~live.all()])
