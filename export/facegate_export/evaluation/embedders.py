"""What turns aligned faces into embeddings: the bundle's own graph, or another recogniser to compare it with."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facegate.backends.runner import Runner
from facegate.identity.recognizer import Recognizer
from facegate.manifest import Geometry, MatchCalibration
from facegate.vision.alignment import ARCFACE_SIZE, align, align_portrait
from facegate.vision.encoder import Reading, encode


@dataclass(frozen=True)
class Embedder:
    runner: Runner
    geometry: Geometry
    match: MatchCalibration | None = None

    @classmethod
    def of(cls, recognizer: Recognizer) -> "Embedder":
        manifest = recognizer.bundle.manifest
        return cls(recognizer.runners.unified, manifest.geometry, manifest.match)

    @classmethod
    def of_teacher(cls, path: Path) -> "Embedder":
        from facegate_export.training.devices import choose_device
        from facegate_export.training.runners import TorchRunner
        from facegate_export.training.teachers import Teacher

        device = choose_device("cpu")
        teacher = Teacher(path, device)
        return cls(TorchRunner(lambda crops: teacher(crops)[0], device), Geometry(size=ARCFACE_SIZE, fields=(1.0,)))

    def read_face(self, pixels: np.ndarray, landmarks: np.ndarray) -> Reading:
        return next(encode(self.runner, [align(pixels, landmarks, self.geometry)]))

    def read_portraits(self, portraits: Iterable[np.ndarray]) -> list[Reading]:
        return list(encode(self.runner, (align_portrait(portrait, self.geometry) for portrait in portraits)))
