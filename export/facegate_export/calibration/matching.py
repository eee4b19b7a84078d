"""Match thresholds and the quality limit, set on one half of the people and checked on the other."""

from dataclasses import dataclass

import numpy as np
from rich import box
from rich.table import Table

from facegate.errors import InputError
from facegate.identity.recognizer import Recognizer
from facegate.manifest import JunkCalibration, MatchCalibration, rate_per_comparison
from facegate_export.calibration.impostors import People, Scores, are_enough, compare, fit_curve
from facegate_export.calibration.junk import junk_centres
from facegate_export.data.loading import Identities
from facegate_export.progress import progress

MIN_PEOPLE = 100
# Faces enrolled, and faces in the probe. Averaging raises impostors' scores too, so larger sets need more.
_SET_SIZES = ((1, 1), (3, 1), (8, 1), (8, 5))
_NEEDS = f"calibration needs about {MIN_PEOPLE} people with {2 * _SET_SIZES[-1][0]} faces each"
_POOREST_SHARE = 0.01  # of real faces, given up to keep junk out
_SPOILED_FACES = 100
_GALLERY_SIZES = (1, 100, 10_000)


@dataclass(frozen=True)
class Halves:
    validation: People
    test: People
    junk: np.ndarray  # from spoiled faces of the validation half


def embed_people(identities: Identities, recognizer: Recognizer) -> Halves:
    require_enough(identities)
    people = []
    samples: list[np.ndarray] = []
    for index, name in enumerate(progress(identities.names, "Embedding people", len(identities.names))):
        faces = identities.portraits(name)
        people.append(recognizer.read_portraits(faces))
        if index % 2 == 0 and len(samples) < _SPOILED_FACES:
            samples += faces[:1]
    if not samples:
        raise InputError(f"{identities.path}: no face was found in these folders")
    return Halves(people[0::2], people[1::2], junk_centres(samples, recognizer))


def require_enough(identities: Identities) -> None:
    if (count := len(identities.names)) < MIN_PEOPLE:
        raise InputError(f"{identities.path}: calibration needs at least {MIN_PEOPLE} people, found {count}")
    wanted = 2 * _SET_SIZES[-1][0]
    if not are_enough(sum(identities.most_faces(name) >= wanted - 1 for name in identities.validation)):
        raise InputError(f"{identities.path}: {_NEEDS}")


def calibrate_match(validation: People, junk: np.ndarray, false_match_rate: float, source: str) -> MatchCalibration:
    qualities = [face.quality for faces in validation for face in faces]
    min_quality = round(float(np.quantile(qualities, _POOREST_SHARE)), 4) if qualities else 0.0
    comparisons = _comparisons(validation, min_quality)
    if _SET_SIZES[-1] not in comparisons:
        raise InputError(f"{source}: {_NEEDS}")
    likeness = [(junk @ face.embedding).max() for faces in validation for face in faces]
    return MatchCalibration(
        data=f"{source}, validation half: {len(qualities)} faces of {len(validation)} people",
        false_match_rate=false_match_rate,
        photos=fit_curve([comparisons[1, 1]]),
        templates=fit_curve(list(comparisons.values())),
        min_quality=min_quality,
        junk=JunkCalibration(
            centres=junk.astype(float).round(4).tolist(),
            max_similarity=round(float(np.quantile(likeness, 1 - _POOREST_SHARE)), 4),
        ),
    )


def match_report(match: MatchCalibration, test: People) -> Table:
    """What the thresholds cost, on people who did not set them."""
    comparisons, rate = _comparisons(test, match.min_quality), match.false_match_rate
    table = Table(
        "People",
        "Threshold",
        "Allowed",
        "Seen",
        *(f"FRR {enrolled}:{probed}" for enrolled, probed in comparisons),
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
        title=f"False match rate {rate:g} per visit; rates on {len(test)} test people",
        caption="Allowed and seen: false matches per comparison. FRR m:n: false rejects with m photos enrolled and "
        "n in the probe. *: extrapolated past the validation data.",
    )
    rows = [("verify", match.photos, rate, list(comparisons.values())[:1])]
    for people in _GALLERY_SIZES:
        rows.append((f"{people:,}", match.templates, rate_per_comparison(rate, people), [*comparisons.values()]))
    for use, curve, allowed, measured in rows:
        threshold = curve.threshold(allowed)
        table.add_row(
            use,
            f"{threshold:.3f}{'*' if allowed < curve.measured_down_to else ''}",
            f"{allowed:.1e}",
            f"{max((scores.false_match_rate(threshold) for scores in measured), default=np.nan):.1e}",
            *(f"{scores.false_reject_rate(threshold):.1%}" for scores in measured),
        )
    return table


def _comparisons(people: People, min_quality: float) -> dict[tuple[int, int], Scores]:
    usable = [[face for face in faces if face.quality >= min_quality] for faces in people]
    compared = {sizes: compare(usable, *sizes) for sizes in _SET_SIZES}
    return {sizes: scores for sizes, scores in compared.items() if scores and are_enough(len(scores.genuine_by_person))}
