"""Putting data and encoders where a sweep's pods will look for them."""

from collections.abc import Iterable
from pathlib import Path

from docgraph import progress
from docgraph.cache.bucket import Bucket, locate
from docgraph.cache.store import Store
from docgraph.corpus.benchmarks import BENCHMARKS
from docgraph.deploy.environment import required
from docgraph.deploy.rayjob import STORAGE
from docgraph.errors import UserError, one_of


def stage_benchmarks(names: Iterable[str]) -> None:
    for name in names:
        if name.lower() not in BENCHMARKS:
            raise UserError(f"{name!r} is not a benchmark; choose {one_of(BENCHMARKS)}")
        documents = BENCHMARKS[name.lower()].read(Store.open().folder)
        progress.say(f"{name}: {len(documents.ids):,} documents")


def stage_encoders(names: Iterable[str]) -> None:
    for name in names:
        from docgraph.models.hub import resolve  # slow, since the package imports torch

        progress.say(f"{name}: {resolve(name).folder()}")


def copy_data_from_bucket(folder: Path) -> None:
    """Data files have the same paths with a bucket as with a shared volume. Only the driver reads them."""
    source = locate(f"{required(STORAGE).rstrip('/')}/data")
    if isinstance(source, Bucket):
        source.download_all(folder)
