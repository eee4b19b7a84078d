"""The study's data: people to train on, pairs to verify, and liveness frames split by person."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from facegate.errors import InputError
from facegate_export.data.cropping import LIVENESS_QUALITY, cut_crops
from facegate_export.data.loading import load_all
from facegate_export.data.packs import Crop, by_person, in_view
from facegate_export.data.pairs import FOLDS, Pair, read_pairs
from facegate_export.data.samples import Labels, Sample
from facegate_export.evaluation.pairs import pictures_of
from facegate_export.progress import progress
from facegate_export.training.portraits import Portraits

_SPLIT = ("training", "validation", "test", "training", "training")  # people are dealt out in this order


@dataclass(frozen=True)
class Limits:
    people: int | None
    pairs: int


@dataclass(frozen=True)
class StudyData:
    people: list[Crop]
    pairs: list[Pair]
    pair_pictures: list[Path]  # those with a face
    pair_portraits: Portraits
    training: list[Crop]
    validation: Portraits
    test: Portraits

    @classmethod
    def load(
        cls, faces: Sequence[Path], liveness: Sequence[Path], pairs_file: Path, limits: Limits, device: torch.device
    ) -> "StudyData":
        pairs = _thinned(read_pairs(pairs_file), limits.pairs)
        training, validation, test = _split(in_view(load_all(liveness)))
        people = sorted(by_person(load_all(faces)).values(), key=len, reverse=True)[: limits.people]
        pictures = pictures_of(pairs)
        cut = cut_crops((Sample(picture, Labels()) for picture in pictures), (1.0,), LIVENESS_QUALITY)
        found = {path: crops[0] for path, crops in zip(pictures, progress(cut, "Pairs"), strict=True) if crops}
        return cls(
            [crop for person in people for crop in person],
            pairs,
            list(found),
            Portraits(list(found.values()), device),
            training,
            Portraits(validation, device),
            Portraits(test, device),
        )

    def __str__(self) -> str:
        return (
            f"{len(self.people):,} faces of {len(by_person(self.people)):,} people; {len(self.pairs):,} pairs; "
            f"liveness on {len(self.training):,} training, {len(self.validation):,} validation "
            f"and {len(self.test):,} test frames"
        )


def _thinned(pairs: list[Pair], most: int) -> list[Pair]:
    """Evenly from each fold."""
    folds = np.arange(len(pairs)).reshape(FOLDS, -1)
    kept = np.linspace(0, folds.shape[1] - 1, min(most // FOLDS, folds.shape[1])).round().astype(int)
    return [pairs[index] for index in folds[:, kept].ravel()]


def _split(crops: list[Crop]) -> list[list[Crop]]:
    """Frames of nobody in particular can only be trained on."""
    parts: dict[str, list[Crop]] = {name: [] for name in _SPLIT}
    parts["training"] += [crop for crop in crops if not crop.labels.identity]
    for index, frames in enumerate(by_person(crops).values()):
        parts[_SPLIT[index % len(_SPLIT)]] += frames
    for name, frames in parts.items():
        if len({crop.live for crop in frames}) < 2:
            raise InputError(f"--liveness has too few people: the {name} split lacks live frames or attacks")
    return list(parts.values())
