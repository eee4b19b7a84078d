"""LFW's pairs file, beside a folder per person."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from facegate.errors import InputError
from facegate.images import image_files
from facegate_export.data.files import read_text

FOLDS = 10


@dataclass(frozen=True)
class Pair:
    first: Path
    second: Path

    @property
    def same(self) -> bool:
        return self.first.parent == self.second.parent


def read_pairs(path: Path) -> list[Pair]:
    """`path` is the file, or the folder that holds pairs.txt. The people's folders are beside it, or in lfw/ there."""
    path = path / "pairs.txt" if path.is_dir() else path
    root = path.parent / "lfw" if (path.parent / "lfw").is_dir() else path.parent

    @cache
    def numbered(name: str) -> dict[str, Path]:
        return {file.stem: file for file in image_files(root / name)} if (root / name).is_dir() else {}

    def picture(name: str, number: str, line: int) -> Path:
        if not number.isdecimal():
            raise InputError(f"{path}, line {line}: expected a picture's number after {name}, got {number!r}")
        if (stem := f"{name}_{int(number):04}") not in numbered(name):
            raise InputError(f"{path}, line {line}: there is no picture {root / name / stem}.*")
        return numbered(name)[stem]

    pairs: list[Pair] = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        match text.split():
            case [name, first, second]:
                pairs.append(Pair(picture(name, first, line), picture(name, second, line)))
            case [name, first, other, second]:
                pairs.append(Pair(picture(name, first, line), picture(other, second, line)))
            case words if words and (pairs or not all(map(str.isdecimal, words))):  # counts may head the file
                raise InputError(f"{path}, line {line}: expected `name n n` or `name n name n`, got {text!r:.60}")
    if len(pairs) % FOLDS or len({pair.same for pair in pairs}) < 2:
        raise InputError(f"{path}: expected {FOLDS} equal folds with both kinds of pair, got {len(pairs)} pairs")
    return pairs
