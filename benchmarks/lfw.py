"""LFW's 6,000-pair accuracy: short for `facegate-export evaluate --pairs FOLDER`."""

from pathlib import Path
from typing import Annotated

import typer

from facegate.cli.shell import BackendOption, ModelOption, run_script
from facegate_export.cli.evaluation import evaluate


def main(
    folder: Annotated[Path, typer.Argument(help="A folder per person, and pairs.txt.")],
    model: ModelOption = None,
    backend: BackendOption = "auto",
) -> None:
    evaluate(pairs=folder, model=model, backend=backend)


if __name__ == "__main__":
    run_script(main, __doc__)
