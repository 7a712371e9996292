"""From what `--data` names to documents."""

import re
import unicodedata
from pathlib import Path

from docgraph.corpus import demo, textgcn
from docgraph.corpus.benchmarks import BENCHMARKS
from docgraph.corpus.documents import DataSource, Documents, Outline
from docgraph.errors import UserError, one_of

_GENERIC_NAMES = {"data", "dataset", "corpus", "train", "training", "test", "dev", "val", "validation"}


def outline(source: DataSource) -> Outline:
    """Name a source and check that it exists, without downloading or reading it."""
    name = source.data.lower()
    if name in BENCHMARKS or name == demo.NAME:
        # Column options are harmless here, and may be meant for another --data. A test file isn't.
        if source.test_data:
            raise UserError(f"--test-data can't be used with {name}; give it only with your own data")
        return BENCHMARKS[name].outline() if name in BENCHMARKS else Outline(name)
    path = Path(source.data).expanduser()
    if not source.data or not path.exists():
        raise UserError(
            f"--data {source.data!r} doesn't exist; give a file, a folder, {one_of([*BENCHMARKS, demo.NAME])}"
        )
    return Outline(_name_of(path))


def read_documents(source: DataSource, cache: Path) -> Documents:
    """Read a source whole. Benchmarks are downloaded or unpacked under `cache`."""
    name = outline(source).name
    if benchmark := BENCHMARKS.get(source.data.lower()):
        return benchmark.read(cache)
    if source.data.lower() == demo.NAME:
        return demo.read_demo()
    path = Path(source.data).expanduser()
    if index := textgcn.find_index(path):
        return textgcn.read_layout(name, index, source.encoding or "utf-8")
    raise UserError(f"{path} isn't in TextGCN's layout")


def _name_of(path: Path) -> str:
    """A name that is safe for a folder and a registered model."""
    path = path.resolve()
    own = path.name if path.is_dir() else path.stem
    candidates = [own, *(parent.name for parent in path.parents[:2])]
    name = next((name for name in candidates if name and name.lower() not in _GENERIC_NAMES), own)
    return re.sub(r"\W+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-")[:60] or "data"
