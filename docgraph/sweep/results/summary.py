"""What a sweep says when it ends."""

import shutil
import textwrap
from typing import Any

from docgraph.pipeline.record import SweepRecord
from docgraph.report.overview import how_chosen
from docgraph.report.split_table import split_tables
from docgraph.report.study import Study
from docgraph.report.table import Entry, Table
from docgraph.report.verdicts import verdicts
from docgraph.settings.dotted import spell

_SHOWN = 5
_OUTPUTS = {
    "registered": "Registered",
    "unlabelled": "Predictions for the unlabelled rows",
    "suspects": "Labels that look wrong",
    "label_next": "Rows to label next",
}


def count_trials(record: SweepRecord, stopped_early: int) -> dict[str, int]:
    finished = [trial for trial in record.trials if trial.result]
    reused, failed = sum(trial.reused for trial in finished), sum(bool(one.error) for one in record.trials)
    counts = {"total": len(record.trials), "trained": len(finished) - reused, "reused": reused}
    return counts | {"failed": failed} | ({"stopped_early": stopped_early} if stopped_early else {})


def split_scores(record: SweepRecord) -> dict[str, Any]:
    """The tables of repeated splits, as fractions."""

    def row(name: Entry, *entries: Entry) -> dict[str, Any]:
        percents = [*(entry.value for entry in entries), entries[-1].deviation]
        *scores, mean, deviation = (value / 100 if isinstance(value, float) else None for value in percents)
        return {"model": name.value, "scores": scores, "mean": mean, "deviation": deviation}

    return {
        data: {
            "caption": table.caption,
            "splits": table.header[1:-1],
            "models": [row(*each) for each in table.rows],
        }
        for data, table in split_tables(record).items()
    }


def _line(scores: str, name: str, width: int) -> list[str]:
    indents = f"{scores}  ", " " * (len(scores) + 4)
    return textwrap.wrap(
        name,
        max(width, len(scores) + 40),
        initial_indent=indents[0],
        subsequent_indent=indents[1],
        break_on_hyphens=False,
    )


def _ranking(record: SweepRecord, data: str, width: int) -> list[str]:
    study = Study(data, record.of(data))
    settings = study.winner.settings
    lines = [
        f"{data}: {settings.metric}, %, {settings.data.scoring}, recipe {record.recipe}",
        "  valid.    test  model",
    ]
    shown = set[str]()  # settings that the data leaves unused, such as a refit, can give one model twice
    for candidate in study.ranking:
        if candidate.trial.name not in shown and (len(shown) < _SHOWN or candidate.trial.is_baseline):
            shown.add(candidate.trial.name)
            scores = (candidate.metrics.get(f"{part}_{settings.metric}") for part in ("val", "test"))
            columns = "".join("       -" if score is None else f"{100 * score:8.2f}" for score in scores)
            lines += _line(columns, candidate.trial.name, width)
    return [*lines, *textwrap.wrap(f"The first model is the winner. {how_chosen(study)}", width)]


def _splits(table: Table, width: int) -> list[str]:
    header = "".join(f"{heading.lower():>9}" for heading in (*table.header[1:], "±"))
    lines = [*textwrap.wrap(f"{table.title}. {table.caption}", width), f"{header}  model"]
    for name, *entries in table.rows[: 2 * _SHOWN]:
        cells = [*(entry.text for entry in entries), entries[-1].format(entries[-1].deviation)]
        lines += _line("".join(f"{cell or '-':>9}" for cell in cells), name.text, width)
    return [*lines, f"The lines below are about {table.header[1].lower()}."]


def closing_lines(record: SweepRecord, summary: dict[str, Any]) -> list[str]:
    lines, width, tables = [], min(shutil.get_terminal_size().columns, 100), split_tables(record)
    for name, best in summary["best"].items():
        if name in record.repeats:
            continue
        lines += ["", *(_splits(tables[name], width) if name in tables else _ranking(record, name, width))]
        if won := [
            f"{key}={spell(value)}" for key, value in best["varied"].items() if key in record.searched
        ]:
            lines += textwrap.wrap(
                f"Of the searched settings, the winner has {', '.join(won)}.", width, break_on_hyphens=False
            )
        lines += [line for verdict in verdicts(record, name) for line in textwrap.wrap(verdict, width)]
        lines.append(f"Model: {best['model']}")
        lines += [f"{title}: {best[key]}" for key, title in _OUTPUTS.items() if best.get(key)]
        if champion := best["champion"]:
            lines += textwrap.wrap(champion["reason"], width, break_on_hyphens=False, break_long_words=False)
    counts = (f"{count} {name}" for name, count in summary["trials"].items() if name != "total")
    lines += ["", f"Sweep {record.status}: {', '.join(counts).replace('_', ' ')}."]
    if record.status != "complete":
        lines.append("The same command again runs only what is missing.")
    return [*lines, f"Report: {summary['report']}", "Compare the runs: docgraph ui"]
