"""A picture of a face, and what is known about it."""

from dataclasses import dataclass
from typing import NamedTuple

from facegate.images import ImageLike

LIVE = ""  # the `attack` of a sample that is none
ANY_ATTACK = "attack"  # of no stated type


class Labels(NamedTuple):
    identity: str = ""  # the person; no split divides one
    attack: str = LIVE  # its type, such as "print"


@dataclass(frozen=True)
class Sample:
    image: ImageLike
    labels: Labels
