"""Tables of the sweep itself: verdicts, heat maps, the ranking, and every trial."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from docgraph.corpus.splits import Role
from docgraph.pipeline.record import SweepRecord, Trial
from docgraph.report.data_set import DataSet
from docgraph.report.interval import LEVEL
from docgraph.report.naming import Family, describe, edge_rule, in_order, rule_name
from docgraph.report.study import best_of_each, grouped
from docgraph.report.table import Entry, Table, count
from docgraph.report.verdicts import Comparison
from docgraph.settings import EDGE_RULES, Flat, flatten

MOST_HEAT_MAP_LINES = 24
_SHOWN_CELLS = 10
_DESCRIBED = (
    "seed",
    "average",
    "recipe",
    "encoder.name",
    "model.gnn",
    "model.gnn_weight",
    "model.features",
    *EDGE_RULES,
)


def verdict_table(comparisons: list[Comparison]) -> Table:
    def row(each: Comparison) -> list[Entry | str]:
        ends = [100 * each.interval.low, 100 * each.interval.high] if each.interval else [None, None]
        names = [describe(cell.settings) for cell in (each.ours, each.theirs)]
        numbers = map(Entry, [each.difference, *ends])
        return [each.study.data, each.headline, *names, each.study.measure(), *numbers]

    return Table(
        "verdicts",
        "Verdicts",
        f"Differences in percentage points, with paired {LEVEL:.0%} intervals.",
        ["Data", "Verdict", "Model", "Compared with", "Measure", "Difference", "Low", "High"],
        [row(comparison) for comparison in comparisons],
    )


def heat_maps(data_set: DataSet) -> list[Table]:
    """Document edges × λ for each GNN, on one colour scale."""
    grids = {
        family: best_of_each(cells, lambda cell: (edge_rule(cell.settings), cell.settings.model.gnn_weight))
        for family, cells in grouped(data_set.graph_models, lambda cell: Family.of(cell.settings)).items()
    }
    grids = {family: grid for family, grid in grids.items() if len(grid) > 1}
    scores = sorted(
        data_set.score(cell, Role.VALIDATION)[0] for grid in grids.values() for cell in grid.values()
    )
    tables = []
    for number, family in enumerate(sorted(grids, key=str), start=1):
        grid = grids[family]
        rules, weights = in_order(rule for rule, _ in grid), sorted({weight for _, weight in grid})
        if max(len(rules), len(weights)) > MOST_HEAT_MAP_LINES:  # a search, whose values rarely repeat
            continue
        # From the first decile up, so that one collapsed cell doesn't flatten the rest.
        low, high, best = scores[len(scores) // 10], scores[-1], next(iter(grid.values()))
        entries = {}
        for place, cell in grid.items():
            score = data_set.score(cell, Role.VALIDATION)[0]
            shade = max(score - low, 0) / (high - low) if high > low else 0.5
            entries[place] = replace(
                data_set.entry(cell, Role.VALIDATION, is_chosen=cell is best), shade=shade
            )
        tables.append(
            Table(
                f"{data_set.data}-heat-map-{number}",
                str(family),
                f"Heat map of {data_set.measure(Role.VALIDATION)}, %.",
                ["Document edges", *(f"λ = {weight:g}" for weight in weights)],
                [
                    [rule_name(rule), *(entries.get((rule, weight), Entry(None)) for weight in weights)]
                    for rule in rules
                ],
            )
        )
    return tables


def ranking(data_set: DataSet) -> Table:
    roles = list(dict.fromkeys([Role.VALIDATION, data_set.winner_role]))
    flat = {id(cell): flatten(cell.settings) for cell in data_set.ranking}
    varied = {
        family: [name for name in _varied([flat[id(cell)] for cell in cells]) if name not in _DESCRIBED]
        for family, cells in grouped(data_set.ranking, lambda cell: Family.of(cell.settings)).items()
    }
    rows: list[list[Entry | str]] = []
    for cell in data_set.ranking:
        others = [f"{name}={_plain(flat[id(cell)][name])}" for name in varied[Family.of(cell.settings)]]
        scores = [data_set.entry(cell, role, is_chosen=cell is data_set.winner) for role in roles]
        seconds = Entry(sum(result.seconds for result in cell.results) / len(cell.results), decimals=1)
        rows.append(
            [", ".join([describe(cell.settings), *others]), count(len(cell.trials)), *scores, seconds]
        )
    return Table(
        f"{data_set.data}-ranking",
        "Ranking",
        f"Cells in order of {data_set.measure(Role.VALIDATION)}, %. Seconds leave out shared steps.",
        ["Cell", "Seeds", *(role.name.capitalize() for role in roles), "Seconds"],
        rows,
        shown=_SHOWN_CELLS,
    )


def failures(record: SweepRecord) -> Table:
    causes = Counter((trial.data, describe(trial.settings), trial.error) for trial in record.trials)
    return Table(
        "failures",
        "Failed trials",
        "A cell with a failed seed is left out of every comparison.",
        ["Data", "Cell", "Cause", "Trials"],
        [[data, cell, error, count(times)] for (data, cell, error), times in causes.items() if error],
        shown=2 * _SHOWN_CELLS,
    )


def trials(record: SweepRecord) -> Table:
    settings = [flatten(trial.settings) for trial in record.trials]
    metrics = [trial.result.metrics if trial.result else {} for trial in record.trials]
    varied, measured = _varied(settings), list(dict.fromkeys(name for each in metrics for name in each))

    def row(trial: Trial, flat: Flat, scores: dict[str, float]) -> Iterator[Entry | str]:
        yield from (trial.data, " ".join(trial.stages), state(trial))
        yield from (_plain(flat[name]) for name in varied)
        yield from (Entry(scores.get(name), decimals=4) for name in measured)

    return Table(
        "trials",
        "Every trial",
        "The settings that vary, and the scores as fractions.",
        ["data", "stages", "state", *varied, *measured],
        [list(row(*each)) for each in zip(record.trials, settings, metrics, strict=True)],
    )


def state(trial: Trial) -> str:
    return "failed" if trial.error else "finished" if trial.result else "still to run"


def _varied(settings: list[Flat]) -> list[str]:
    return [name for name in next(iter(settings), {}) if len({flat[name] for flat in settings}) > 1]


def _plain(value: object) -> str:
    """As `--set` spells it."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)
