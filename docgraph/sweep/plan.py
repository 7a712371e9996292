"""The plan that comes before a sweep: its cells, what is stored already, and what the rest will cost."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

from docgraph.corpus.documents import DataSource
from docgraph.corpus.sources import outline
from docgraph.pipeline.encoder_steps import model_reader, similarity_reader
from docgraph.pipeline.single import with_precision
from docgraph.progress import duration, size
from docgraph.settings import Flat, Settings
from docgraph.sweep.dataset import DataSet, Resolver
from docgraph.sweep.estimate import Cost, Estimator, Rates, Shape
from docgraph.sweep.request import Request
from docgraph.sweep.search import Journal
from docgraph.training.hardware import Hardware

OVERNIGHT = 12 * 3600
_START_SECONDS, _CELL_SECONDS = 15, 0.2  # beside the training; see docs/performance.md
_SMALL_ENCODER = Settings().encoder.name


@dataclass(frozen=True)
class Part:
    """One data set's share of the plan."""

    source: DataSource
    name: str
    shape: Shape
    cells: int
    stored: int
    cost: Cost


def _is_encoded(data: DataSet | None, settings: Settings) -> bool:
    """Beside the encoders' work, the other shared steps hardly count."""
    if data is None:
        return False
    cell = data.cell(settings)
    readers = [model_reader] * settings.model.uses_encoder + [similarity_reader] * settings.has_document_edges
    return all(reader(cell).vectors().is_stored() for reader in readers)


@dataclass(frozen=True)
class Planner:
    hardware: Hardware
    rates: Callable[[], Rates]
    resolve: Resolver

    def part(self, request: Request, source: DataSource, shape: Shape, data: DataSet | None) -> Part:
        """With no `data`, nothing counts as stored."""
        cells = self._cells(request, source, shape, replace(data, trials={}, _points={}) if data else None)
        costs: dict[Hashable, Cost] = {}
        for settings, (count, is_stored, is_prepared) in cells.items():
            if not is_stored:
                estimator, resolved = Estimator(shape, self.rates()), self.resolve(settings)
                costs |= {} if is_prepared else estimator.shared(settings, resolved)
                cost = estimator.trial(settings, resolved)
                costs[settings.as_trained] = Cost(count * cost.seconds, cost.memory, count * cost.disk)
        total = sum(count for count, _, _ in cells.values())
        stored = sum(is_stored for _, is_stored, _ in cells.values())
        overhead = Cost(_START_SECONDS * (stored < total) + _CELL_SECONDS * (total - stored))
        return Part(
            source, outline(source).name, shape, total, stored, Cost.total([*costs.values(), overhead])
        )

    def _cells(
        self, request: Request, source: DataSource, shape: Shape, data: DataSet | None
    ) -> dict[Settings, tuple[int, bool, bool]]:
        """For each cell: how many it stands for, whether it is stored, and whether its vectors are."""
        cells: dict[Settings, tuple[int, bool, bool]] = {}
        start: Flat = {}
        for stage in request.space.stages:
            if data and all(is_stored for _, is_stored, _ in cells.values()):
                start = data.start(stage, quiet=True) or {}
            start = start if stage.from_winner else {}
            if not (grid := request.grid(source, stage, start, shape.words)):
                continue
            known: list[tuple[Flat, Settings]] = [
                ({}, settings) for settings in request.baselines(source, [settings for _, settings in grid])
            ]
            if stage.is_search:
                journal = Journal(data, stage, start) if data else None
                tried = journal.finished_points() if journal else []
                known += [cell for point in tried for cell in request.cells(source, stage, point)]
                left = journal.left() if journal else request.budget
                points = left.trials if left.trials is not None else len(grid) * bool(left.seconds)
                for _, settings in islice(cycle(grid), points * request.seeds):
                    settings = with_precision(settings, self.hardware)
                    cells[settings] = (cells.get(settings, (0,))[0] + 1, False, _is_encoded(data, settings))
            for point, settings in known + ([] if stage.is_search else grid):
                is_stored = is_prepared = False
                if data:
                    trial = data.trial(settings, stage.name if point or not stage.axes else "", point)
                    is_stored = bool(trial.result)
                    is_prepared = is_stored or _is_encoded(data, settings)
                cells[with_precision(settings, self.hardware)] = (1, is_stored, is_prepared)
            start = next(
                (point for point, settings in reversed(grid) if settings.has_document_edges), grid[-1][0]
            )
        return cells


@dataclass(frozen=True)
class Plan:
    request: Request
    planner: Planner
    parts: list[Part]
    """Cheapest first."""
    devices: int

    @property
    def cost(self) -> Cost:
        total = Cost.total(part.cost for part in self.parts)
        seconds, limit = total.seconds / self.devices, self.request.budget.seconds
        if limit and self.request.space.has_search:  # the budget is the search's alone
            return replace(
                total, seconds=seconds + limit * any(part.stored < part.cells for part in self.parts)
            )
        return replace(total, seconds=min(seconds, limit or seconds))

    @property
    def is_long(self) -> bool:
        return self.cost.seconds > OVERNIGHT

    def overnight_command(self) -> str | None:
        """The least change to the request that is estimated to finish overnight."""
        for request in self._cheaper():
            parts = [
                self.planner.part(request, part.source, part.shape, None)
                for part in self.parts
                if part.source in request.sources
            ]
            if not replace(self, request=request, parts=parts).is_long:
                return request.command
        # A budget cuts a grid short, but not the stages around a search.
        return None if self.request.space.has_search else replace(self.request, budget_text="11h").command

    def _cheaper(self) -> Iterator[Request]:
        request, sources = self.request, [part.source for part in self.parts]
        small = {"recipe": "frozen", "encoder.name": _SMALL_ENCODER}
        for change in ({"recipe": "cached"}, {"recipe": "frozen"}, small):
            for count in range(len(sources), 0, -1):
                data = (
                    request.data
                    if count == len(sources)
                    else tuple(source.data for source in sources[:count])
                )
                yield replace(request, overrides=request.overrides | change, data=data)

    def lines(self) -> list[str]:
        request, cost = self.request, self.cost
        recipe = request.base(self.parts[0].source).recipe
        lines = [f"Plan: space {request.space.name}, recipe {recipe}, on {self.planner.hardware.description}"]
        width = max(len(part.name) for part in self.parts)
        for part in self.parts:
            left = f", about {duration(part.cost.seconds / self.devices)}" if part.stored < part.cells else ""
            lines.append(
                f"  {part.name:{width}}  {part.shape.documents:,} documents, "
                f"{part.cells} cells, {part.stored} cached{left}"
            )
        if cost.seconds:
            lines.append(
                f"Estimate: {duration(cost.seconds)}, {size(cost.memory)} of memory a trial, {size(cost.disk)} of disk"
            )
        if self.is_long:
            lines.append("That is over 12 hours.")
            if command := self.overnight_command():
                lines += ["This would finish overnight here:", f"  {command}"]
        return lines

    def as_json(self) -> dict[str, Any]:
        data = {
            part.name: {
                "cells": part.cells,
                "cached": part.stored,
                "seconds": round(part.cost.seconds / self.devices),
            }
            for part in self.parts
        }
        estimate = {
            "seconds": round(self.cost.seconds),
            "memory_bytes": round(self.cost.memory),
            "disk_bytes": round(self.cost.disk),
        }
        counts = {
            "total": sum(part.cells for part in self.parts),
            "cached": sum(part.stored for part in self.parts),
        }
        overnight = {"overnight": self.overnight_command()} if self.is_long else {}
        return {"status": "planned", "trials": counts, "data": data, "estimate": estimate} | overnight
