"""Setting a bundle's thresholds, and telling what they cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import typer
from rich.console import Console

from facegate.bundle import Bundle, write_manifest
from facegate.errors import ModelError
from facegate.identity.recognizer import Recognizer
from facegate.manifest import LivenessCalibration, MatchCalibration
from facegate_export.calibration.liveness import calibrate_liveness, liveness_scores
from facegate_export.calibration.matching import calibrate_match, embed_people, match_report
from facegate_export.data.loading import Identities


@dataclass(frozen=True)
class Validation:
    """A threshold whose data is left out stays as it is."""

    identities: Path | None
    false_match_rate: float
    live: Sequence[Path]
    attack: Sequence[Path]
    min_accept_rate: float = 0.0  # of live frames, and in `refit` of true pairs


def set_thresholds(recognizer: Recognizer, data: Validation) -> Bundle:
    changes: dict[str, object] = {}
    if data.live:
        changes["liveness"] = _liveness(recognizer, data.live, data.attack, data.min_accept_rate)
    if data.identities:
        changes["match"] = _match(recognizer, data.identities, data.false_match_rate)
    return write_manifest(recognizer.bundle.folder, recognizer.bundle.manifest.model_copy(update=changes))


def _liveness(
    recognizer: Recognizer, live: Sequence[Path], attack: Sequence[Path], least: float
) -> LivenessCalibration:
    live_scores, attack_scores = liveness_scores(live, recognizer), liveness_scores(attack, recognizer)
    source = ", ".join("/".join(path.absolute().parts[-2:]) for path in (*live, *attack))
    liveness = calibrate_liveness(live_scores, attack_scores, source)
    if (accepted := (live_scores >= liveness.threshold).mean()) < least:
        raise ModelError(
            f"liveness is too weak for a door: the threshold that stops the attacks accepts {accepted:.1%} of live "
            f"frames, and {least:.0%} is needed. Check --live and --attack, or train on data more like them"
        )
    typer.echo(
        f"Liveness threshold {liveness.threshold:.3f}. On this data it refuses "
        f"{(live_scores < liveness.threshold).sum()} of {len(live_scores)} live frames and passes "
        f"{(attack_scores >= liveness.threshold).sum()} of {len(attack_scores)} attack frames."
    )
    return liveness


def _match(recognizer: Recognizer, identities: Path, false_match_rate: float) -> MatchCalibration:
    people = embed_people(Identities(identities, recognizer), recognizer)
    match = calibrate_match(people.validation, people.junk, false_match_rate, identities.absolute().name)
    Console().print(match_report(match, people.test))
    typer.echo(f"Quality limit {match.min_quality:.3f}; limit of the cosine to junk {match.junk.max_similarity:.3f}")
    return match
