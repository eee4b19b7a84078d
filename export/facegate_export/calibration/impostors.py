"""How high different people score, measured as far as the data reaches and extrapolated beyond."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facegate.errors import InputError
from facegate.identity.template import weighted_mean
from facegate.manifest import ImpostorCurve
from facegate.vision.encoder import Reading

People = Sequence[Sequence[Reading]]

RATES = 10.0 ** -np.arange(1, 13.01, 0.25)
_EDGES = np.linspace(-1, 1, 4001)
_MAX_SETS_PER_SIDE = 10
# A rate counts as measured while this many different pairs of people exceed its threshold.
_WITNESSES = 30
_FITTED_RATES = 9  # the last two decades that were measured


@dataclass(frozen=True)
class Scores:
    genuine_by_person: list[np.ndarray]
    impostor_count: int
    impostor_rates: np.ndarray  # the share of impostor scores at or above each of _EDGES
    measured_up_to: float  # a score

    @property
    def genuine(self) -> np.ndarray:
        return np.concatenate(self.genuine_by_person)

    def threshold(self, false_match_rate: float) -> float:
        return float(_EDGES[(self.impostor_rates <= false_match_rate).argmax()])

    def false_match_rate(self, threshold: float) -> float:
        return float(np.interp(threshold, _EDGES, self.impostor_rates))

    def false_reject_rate(self, threshold: float) -> float:
        return float((self.genuine < threshold).mean())


def are_enough(people: int) -> bool:
    """To fit a curve to."""
    return math.comb(people, 2) >= _WITNESSES / RATES[2]


def compare(people: People, enrolled: int, probed: int) -> Scores | None:
    """Score templates of `enrolled` faces against templates of `probed` other faces. None if too few have enough."""
    random = np.random.default_rng(0)
    galleries = [_templates(faces[0::2], enrolled, random) for faces in people]
    probes = [_templates(faces[1::2], probed, random) for faces in people]
    pairs = [(gallery, probe) for gallery, probe in zip(galleries, probes, strict=True) if len(gallery) and len(probe)]
    if len(pairs) < 2:
        return None
    everyone = np.concatenate([probe for _, probe in pairs])
    starts = np.cumsum([0, *(len(probe) for _, probe in pairs)])
    genuine, counts, highest = [], np.zeros(len(_EDGES) - 1), np.empty(0)
    for person, (gallery, _) in enumerate(pairs):
        scores, own = (gallery @ everyone.T).clip(-1, 1), slice(starts[person], starts[person + 1])
        genuine.append(scores[:, own].ravel())
        counts += np.histogram(np.delete(scores, own, axis=1), len(counts), (-1, 1))[0]
        by_later_person = np.maximum.reduceat(scores.max(0), starts[:-1])[person + 1 :]
        highest = np.sort(np.concatenate([highest, by_later_person]))[-_WITNESSES:]
    rates = np.append(counts[::-1].cumsum()[::-1], 0) / counts.sum()
    return Scores(genuine, int(counts.sum()), rates, float(highest[0]))


def fit_curve(comparisons: Sequence[Scores]) -> ImpostorCurve:
    """The strictest threshold among the comparisons, at each rate."""
    thresholds, counts = zip(*map(_thresholds, comparisons), strict=True)
    return ImpostorCurve(
        rates=tuple(float(f"{rate:.4g}") for rate in RATES),
        thresholds=tuple((np.ceil(np.max(thresholds, axis=0) * 1e4) / 1e4).clip(1e-4, 1).tolist()),
        measured_down_to=float(f"{RATES[min(counts) - 1]:.4g}"),
    )


def _thresholds(scores: Scores) -> tuple[np.ndarray, int]:
    """A threshold for each of RATES, and how many of them are measured.

    Past those, atanh(score) rises by the same step in every decade. A Gaussian tail would fall
    faster, so this errs on the strict side.
    """
    observed = np.array([scores.threshold(rate) for rate in RATES])
    count = int((observed <= scores.measured_up_to).sum())
    if count < 3:
        raise InputError(
            "cannot measure false matches: there are too few people, or the model gives all nearly one embedding"
        )
    fitted = slice(max(0, count - _FITTED_RATES), count)
    decades, stretched = -np.log10(RATES), np.arctanh(observed.clip(-0.9999, 0.9999))
    slope = np.polyfit(decades[fitted], stretched[fitted], 1)[0]
    beyond = np.tanh(stretched[count - 1] + slope * (decades[count:] - decades[count - 1]))
    return np.concatenate([observed[:count], beyond]), count


def _templates(faces: Sequence[Reading], size: int, random: np.random.Generator) -> np.ndarray:
    if len(faces) < size:
        return np.empty((0, 0))
    embeddings, qualities = np.stack([face.embedding for face in faces]), np.array([face.quality for face in faces])
    # Each set is a run of the shuffled faces, so every face serves equally often.
    order = random.permutation(len(faces))
    sets = order[(np.arange(min(len(faces), _MAX_SETS_PER_SIDE))[:, None] + np.arange(size)) % len(faces)]
    return weighted_mean(embeddings[sets], qualities[sets])
