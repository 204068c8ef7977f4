"""Every speed and memory figure, as a ratio against its target: python -m benchmarks.speed"""

import tempfile
import warnings
from pathlib import Path

import click

from benchmarks import files, kernels, queries
from benchmarks.datasets import Datasets
from benchmarks.harness import HEADER

SECTIONS = {
    section.__name__: section
    for section in (
        kernels.kernel,
        kernels.shapes,
        kernels.metrics,
        kernels.similarity,
        files.refresh,
        files.predict,
        queries.serving,
        queries.sql,
        queries.features,
        files.scale,
    )
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--shared", type=Path, default="../shared", help="Has data/ and bench/shapes.py.")
@click.option("--work", type=Path, default=Path(tempfile.gettempdir(), "cfdb-benchmarks"))
@click.option("--seed", default=0, help="The seed of the synthetic shapes.")
def main(sections: tuple[str, ...], shared: Path, work: Path, seed: int) -> None:
    """Run some sections, or all of them, with nothing else running."""
    warnings.simplefilter("ignore")
    data = Datasets(shared.resolve(), work, seed)
    print(HEADER)
    for name in sections or SECTIONS:
        SECTIONS[name](data)


if __name__ == "__main__":
    main()
