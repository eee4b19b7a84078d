"""The detector's average precision, beside that of the model that labelled the pictures."""

from collections.abc import Sequence

import numpy as np

from facegate.identity.recognizer import Recognizer
from facegate.vision import boxes
from facegate.vision.cells import BOX, SCORE
from facegate_export.detection.scenes import VALID, Scene
from facegate_export.evaluation.report import Rate, Section
from facegate_export.progress import progress

_SMALLEST_FACE = 16

Outcome = tuple[float, bool]  # a detection's score, and whether it is a face's first


def evaluate_detection(scenes: Sequence[Scene], recognizer: Recognizer) -> Section:
    """Ours counts only the faces that the SDK reports; the labeller's counts down to a score of 0.05."""
    ours: dict[str, list[Outcome]] = {}
    theirs: dict[str, list[Outcome]] = {}
    totals: dict[str, int] = {}
    for scene in progress(scenes, "Detection", len(scenes)):
        pixels = scene.pixels
        limits = np.tile(pixels.shape[1::-1], 2)
        truth = scene.faces[:, BOX].clip(0, limits)
        wanted = (scene.faces[:, VALID] > 0) & (boxes.size(scene.faces[:, BOX]) >= _SMALLEST_FACE)
        totals[scene.kind] = totals.get(scene.kind, 0) + int(wanted.sum())
        found = [(face.score, np.array(face.box_xyxy)) for face in recognizer.detect(pixels, _SMALLEST_FACE)]
        labelled = [(row[SCORE], row[BOX].clip(0, limits)) for row in scene.baseline]
        ours.setdefault(scene.kind, []).extend(match_faces(found, truth, wanted))
        theirs.setdefault(scene.kind, []).extend(match_faces(labelled, truth, wanted))
    section = Section("detection", f"Detection: {len(scenes):,} pictures")
    for kind, total in sorted(totals.items()):
        if total:
            hits = sum(hit for _, hit in ours[kind])
            section.rates += [
                Rate("AP50", kind, average_precision(ours[kind], total)),
                Rate("AP50 of the labeller", kind, average_precision(theirs[kind], total)),
                Rate.counted("Faces found", kind, hits, total),
                Rate.counted("False among the detections", kind, len(ours[kind]) - hits, max(1, len(ours[kind]))),
            ]
    return section


def match_faces(found: Sequence[tuple[float, np.ndarray]], truth: np.ndarray, wanted: np.ndarray) -> list[Outcome]:
    """A detection on a region that is not wanted counts neither way."""
    unmatched, outcomes = wanted.copy(), []
    for score, box in sorted(found, key=lambda detection: -detection[0]):
        overlaps = boxes.iou(box, truth)
        if (overlaps * unmatched).max(initial=0) >= 0.5:
            unmatched[(overlaps * unmatched).argmax()] = False
            outcomes.append((float(score), True))
        elif overlaps[~wanted].max(initial=0) < 0.2:
            outcomes.append((float(score), False))
    return outcomes


def average_precision(outcomes: Sequence[Outcome], faces: int) -> float:
    hits = np.array([hit for _, hit in sorted(outcomes, key=lambda outcome: -outcome[0])], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / faces)
