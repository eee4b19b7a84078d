"""Which groups people belong to, so that error rates can be given for each."""

import csv
import unicodedata
from pathlib import Path

from facegate.errors import InputError
from facegate_export.data.files import read_text

Groups = dict[str, set[str]]  # the people in each


def read_groups(path: Path) -> Groups:
    """A CSV file with a `person` column. Each value in any other column is a group, such as "age: young"."""
    lines = unicodedata.normalize("NFC", read_text(path)).splitlines(keepends=True)
    for delimiter in ",;\t":
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
        for start, header in enumerate(rows):
            if len(header) > 1 and "person" in (lowered := [name.lower() for name in header]):
                if groups := _groups(header, lowered.index("person"), rows[start + 1 :]):
                    return groups
                raise InputError(f"{path}: no row gives both a person and a group")
    raise InputError(f"{path}: expected a CSV file with a column named person, and one for each way of grouping")


def _groups(header: list[str], person: int, rows: list[list[str]]) -> Groups:
    groups: Groups = {}
    for row in (row for row in rows if len(row) > person and row[person]):
        spellings = row[person], unicodedata.normalize("NFD", row[person])  # as macOS may name a folder
        for column, (name, value) in enumerate(zip(header, row, strict=False)):
            if column != person and name and value:
                groups.setdefault(f"{name}: {value}".casefold(), set()).update(spellings)
    return dict(sorted(groups.items()))
