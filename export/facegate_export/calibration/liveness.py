"""The liveness threshold."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from facegate.door.defaults import MIN_FACE_SIZE
from facegate.errors import InputError
from facegate.identity.recognizer import Recognizer
from facegate.manifest import LivenessCalibration
from facegate.vision.detector import Detection
from facegate_export.data.files import pictures

MIN_FRAMES = 50
_TOLERATED_SHARE = 0.01


def liveness_scores(paths: Sequence[Path], recognizer: Recognizer) -> np.ndarray:
    """Of the largest face in every picture and frame."""
    return np.array([recognizer.read(pixels, [face])[0].liveness for pixels, face in _faces(paths, recognizer)])


def require_frames(paths: Sequence[Path], recognizer: Recognizer) -> None:
    """Fail now if `liveness_scores` would find too few."""
    for _ in islice(_faces(paths, recognizer), MIN_FRAMES):
        pass


def _faces(paths: Sequence[Path], recognizer: Recognizer) -> Iterator[tuple[np.ndarray, Detection]]:
    found = 0
    for pixels in pictures(paths):
        for face in recognizer.detect(pixels, MIN_FACE_SIZE)[:1]:
            found += 1
            yield pixels, face
    if found < MIN_FRAMES:
        raise InputError(f"{', '.join(map(str, paths))}: need {MIN_FRAMES} frames with a face, found {found}")


def calibrate_liveness(live: np.ndarray, attacks: np.ndarray, source: str) -> LivenessCalibration:
    """Above 99% of attack frames, and two thirds of the way from there to the poorest 1% of live ones.

    Both classes need a margin for other people and cameras. A wrong grant costs more, so attacks get the wider one.
    """
    highest_attack = np.quantile(attacks, 1 - _TOLERATED_SHARE)
    gap = np.quantile(live, _TOLERATED_SHARE) - highest_attack
    threshold = highest_attack + max(2 / 3 * gap, 1e-3)
    return LivenessCalibration(
        data=f"{source}: {len(live)} live and {len(attacks)} attack frames",
        threshold=min(1.0, round(float(threshold), 4)),
    )
