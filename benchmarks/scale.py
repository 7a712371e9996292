"""Memory and time of the default sweep on a table of a given size.

    python -m benchmarks.scale ROWS [further arguments of `docgraph sweep`]

Each text joins four random 15-word spans from one class of 20 Newsgroups. The cache starts empty.
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.memory import watch
from docgraph.cache.store import Store
from docgraph.corpus.documents import DataSource
from docgraph.corpus.sources import read_documents

SPANS, SPAN_WORDS = 4, 15


def write_table(path: Path, rows: int) -> None:
    documents = read_documents(DataSource("20ng"), Store.open().folder)
    words: defaultdict[str, list[str]] = defaultdict(list)
    for text, (label,) in zip(documents.texts, documents.labels, strict=True):
        words[label] += [word for word in text.split() if word.isalpha()]
    rng, labels = random.Random(0), sorted(words)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for label in rng.choices(labels, k=rows):
            starts = rng.sample(range(len(words[label]) - SPAN_WORDS), SPANS)
            writer.writerow(
                [
                    " ".join(word for start in starts for word in words[label][start : start + SPAN_WORDS]),
                    label,
                ]
            )


def seconds_by_step(cache: Path, started: float) -> dict[str, int]:
    """Each stored step is charged with the time since the one before it."""
    stored = sorted(
        (min(file.stat().st_mtime for file in step.iterdir()), step.parent.name)
        for step in cache.glob("steps/*/*")
    )
    seconds: Counter[str] = Counter()
    for ended, kind in stored:
        seconds["trial" if kind in ("weights", "test-score") else kind] += round(ended - started)
        started = ended
    return dict(seconds)


def main() -> None:
    rows, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_table(folder / "posts.csv", int(rows))
        command = [sys.executable, "-m", "docgraph", "sweep", "--data", "posts.csv", *arguments]
        started, environment = time.time(), os.environ | {"DOCGRAPH_CACHE": str(folder / "cache")}
        usage = watch(subprocess.Popen(command, cwd=folder, env=environment))
        if usage["status"]:
            sys.exit(f"the sweep failed: {usage}")
        print(json.dumps({"rows": int(rows)} | usage | {"steps": seconds_by_step(folder / "cache", started)}))


if __name__ == "__main__":
    main()
