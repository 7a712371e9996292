"""`docgraph predict`"""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from docgraph import progress
from docgraph.api import load
from docgraph.cache.files import replacing
from docgraph.cli.common import Outcome, source
from docgraph.corpus.sources import stream_texts
from docgraph.errors import UserError
from docgraph.spreadsheet import as_text, write_rows


def run(arguments: Namespace) -> Outcome:
    output: Path | None = arguments.output
    _check(output, Path(arguments.data).expanduser(), arguments.json)
    model = load(arguments.model)
    batches = stream_texts(source(arguments, arguments.data), model.text_columns, notify=progress.say)
    names = ["id", *model.predict_columns([], arguments.top_k, arguments.nearest)]
    as_lines, count, guarded = output is not None and output.suffix.lower() == ".jsonl", 0, 0
    with _opened(output, arguments.stdout) as file:
        if not as_lines:
            write_rows(file, [names])
        for ids, texts in batches:
            with progress.sent_to(lambda *_: None):  # a batch's own progress would only flicker
                rows = list(
                    zip(
                        ids,
                        *model.predict_columns(texts, arguments.top_k, arguments.nearest).values(),
                        strict=True,
                    )
                )
            if as_lines:
                file.writelines(
                    json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) + "\n" for row in rows
                )
            else:
                write_rows(file, rows)
                guarded += sum(as_text(cell) != cell for row in rows for cell in row)
            count += len(rows)
            progress.say(f"{count:,} rows labelled", transient=True)
    if guarded:
        progress.say(
            f"{guarded:,} cells got a leading ' so that a spreadsheet won't run them; a .jsonl --output has them exact"
        )
    if output:
        progress.say(f"Wrote {count:,} rows to {output}")
    return {"rows": count, "output": str(output)}, ""


def _check(output: Path | None, data: Path, as_json: bool) -> None:
    if output is None:
        if as_json:
            raise UserError("--json takes standard output, so the labels need --output FILE")
    elif output.is_dir() or not output.parent.is_dir():
        raise UserError(f"--output {output} has to be a file in a folder that exists")
    elif output.exists() and data.exists() and output.samefile(data):
        raise UserError(
            f"--output {output} is the input file, whose texts would be lost; choose another name"
        )
    elif output.suffix.lower() in (".xlsx", ".xls", ".parquet", ".json", ".tsv"):
        raise UserError(
            f"--output {output} would hold CSV; end its name in .csv, or in .jsonl for JSON Lines"
        )


@contextmanager
def _opened(output: Path | None, stdout: IO[str]) -> Iterator[IO[str]]:
    """A file is replaced only once every row is written, so a bad row leaves an earlier output whole."""
    if output is None:
        yield stdout
    elif output.exists() and not output.is_file():  # a pipe or a device
        with output.open("w", newline="", encoding="utf-8") as file:
            yield file
    else:
        with replacing(output.resolve()) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            yield file
