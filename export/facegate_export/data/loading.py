"""Crops from a pack, or from a folder in any layout."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from facegate.errors import InputError
from facegate.identity.recognizer import Recognizer
from facegate.images import read_image
from facegate.vision.alignment import portrait
from facegate_export.data import layouts
from facegate_export.data.cropping import FACE_QUALITY, LIVENESS_QUALITY, WIDE_FIELD, cut_crops, subject
from facegate_export.data.files import media_files, stills, subfolders
from facegate_export.data.packs import Crop, by_person, read_pack
from facegate_export.data.samples import Sample
from facegate_export.progress import progress, report

MAX_PEOPLE, MAX_FACES_EACH = 4000, 40


def load_crops(path: Path) -> list[Crop]:
    """Liveness data gets both views."""
    if not path.is_dir():
        return read_pack(path)
    if layouts.is_liveness_layout(path):
        listing = layouts.list_liveness(path, "train")
        return crop_all(layouts.samples(listing), str(path), (1.0, WIDE_FIELD), LIVENESS_QUALITY)
    return crop_all(layouts.samples(layouts.list_people(path)), str(path), (1.0,), FACE_QUALITY)


def load_all(paths: Sequence[Path]) -> list[Crop]:
    """People of different sources are different people, even under one name."""
    crops = []
    for index, path in enumerate(paths):
        for crop in load_crops(path):
            identity = crop.labels.identity and f"{index}/{crop.labels.identity}"
            crops.append(Crop(crop.encoded, crop.labels._replace(identity=identity), crop.field))
    return crops


def crop_all(samples: Iterable[Sample], name: str, fields: tuple[float, ...], quality: int) -> list[Crop]:
    found = list(progress(cut_crops(samples, fields, quality), name))
    if not any(found):
        raise InputError(f"{name}: no face was found")
    report(f"{name}: a face in {sum(map(bool, found)):,} of {len(found):,} pictures")
    return [crop for crops in found for crop in crops]


class Identities:
    """People that a model does not know. In the order of their names, they go to validation and test in turn."""

    def __init__(self, path: Path, recognizer: Recognizer) -> None:
        self.path, self._recognizer = path, recognizer
        self._packed = None if path.is_dir() else by_person(read_pack(path))
        everyone = [folder.name for folder in subfolders(path)] if self._packed is None else self._packed
        self.names = sorted(everyone)[:MAX_PEOPLE]
        self.validation, self.test = self.names[0::2], self.names[1::2]

    def portraits(self, name: str) -> list[np.ndarray]:
        if self._packed is not None:
            return [crop.portrait for crop in self._packed[name][:MAX_FACES_EACH]]
        images = (image for file in media_files(self.path / name) for image in stills(file))
        size = self._recognizer.bundle.manifest.geometry.size
        portraits = (
            portrait(pixels, face.landmarks, size)
            for pixels in map(read_image, images)
            if (face := subject(self._recognizer.detect(pixels), pixels))
        )
        return list(islice(portraits, MAX_FACES_EACH))
