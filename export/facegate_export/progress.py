"""Progress of long jobs, on standard error."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 30


def report(message: str) -> None:
    Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress(items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    """A bar in a terminal, and a line now and then in a log."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, doing.replace("[", r"\["), total, console=console, transient=True)
        return
    reported = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - reported > _SECONDS_BETWEEN_LINES:
            report(f"{doing}: {done:,}" + (f" of {total:,}" if total else ""))
            reported = time.monotonic()
        yield item
