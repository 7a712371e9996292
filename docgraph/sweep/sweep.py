"""A whole sweep: plan, run the stages, then save, register and report each data set's winner."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from docgraph import progress
from docgraph.cache.files import write_json
from docgraph.cache.keys import digest
from docgraph.cache.store import Store
from docgraph.corpus.benchmarks import DataUnreachable
from docgraph.corpus.corpus import Corpus
from docgraph.corpus.sources import outline, read_documents
from docgraph.errors import UserError
from docgraph.inference.folder import check_target, make_folder
from docgraph.pipeline import export
from docgraph.pipeline import trial as trials
from docgraph.pipeline.cell import store_corpus
from docgraph.pipeline.record import SweepRecord, Trial
from docgraph.pipeline.scripts import script_notes
from docgraph.pipeline.selection import Candidate, ranked
from docgraph.report.page import check_report_folder, write_report
from docgraph.settings import flatten
from docgraph.sweep import worker
from docgraph.sweep.cluster import Cluster
from docgraph.sweep.dataset import DataSet, Resolver
from docgraph.sweep.estimate import Estimator, Rates, Shape
from docgraph.sweep.plan import Plan, Planner
from docgraph.sweep.request import Request
from docgraph.sweep.runner import Runner
from docgraph.sweep.summary import closing_lines, count_trials
from docgraph.tracking.runs import Tracker
from docgraph.training.hardware import Hardware

SUMMARY_FILE = "summary.json"


def run(
    request: Request, dry_run: bool = False, confirm: Callable[[], bool] = lambda: True
) -> dict[str, Any]:
    """`confirm` is asked before a sweep that is estimated at over 12 hours."""
    request.check()
    with Cluster(request) as cluster:
        plan, data = _plan(request, cluster, dry_run)
        for line in plan.lines():
            progress.say(line)
        if dry_run:
            return plan.as_json()
        if plan.is_long and not confirm():
            return plan.as_json() | {"status": "cancelled"}
        return _execute(plan, data, cluster)


def _plan(request: Request, cluster: Cluster, dry_run: bool) -> tuple[Plan, list[DataSet]]:
    store, resolve = Store.open(), Resolver()
    for settings in request.sample_cells(request.sources[0]):
        resolve(settings)
    hardware = Hardware.here() if cluster.is_local else cluster.call(Hardware.here)
    planner = Planner(
        hardware, cache(Rates.measure if cluster.is_local else lambda: cluster.call(Rates.measure)), resolve
    )
    parts, data = [], {}
    for source in request.sources:
        known = outline(source)
        try:
            corpus = Corpus.split(read_documents(source, store.root), request.base(source).data)
        except DataUnreachable:
            if not (dry_run and known.size):
                raise
            progress.say(f"{known.name}: the download can't be reached, so this plan uses its published size")
            parts.append(planner.part(request, source, Shape.published(*known.size), None))
            continue
        data[known.name] = one = DataSet(
            request, source, known.name, store, store_corpus(store, corpus), hardware, resolve
        )
        for note in corpus.notes + script_notes(one.cell(request.base(source))):
            progress.say(f"{known.name}: {note}")
        parts.append(planner.part(request, source, Shape.of(corpus), one))
        del corpus
    parts.sort(key=lambda part: (part.cost.seconds, part.shape.words))
    plan = Plan(request, planner, parts, 1 if cluster.is_local else cluster.share(whole_device=True).at_once)
    return plan, [data[part.name] for part in parts if part.name in data]


def _execute(plan: Plan, data: list[DataSet], cluster: Cluster) -> dict[str, Any]:
    request, hardware = plan.request, plan.planner.hardware
    bases = sorted([one.corpus_step.key, digest(request.base(one.source))] for one in data)
    identity = digest([request.space.name, bases])
    folder = make_folder(request.out or Path("runs", f"{request.space.name}-{identity[:8]}"))
    check_report_folder(folder)
    for one in data:
        check_target(folder / one.name / "model")
    record = SweepRecord(
        identity,
        request.space.name,
        request.base(data[0].source).recipe,
        hardware.description,
        request.command,
    )
    shapes = {part.name: part.shape for part in plan.parts}

    def memory_share(trial: Trial) -> float:
        cost = Estimator(shapes[trial.data], plan.planner.rates()).trial(trial.settings, trial.cell.resolved)
        return cost.memory / hardware.memory

    best: dict[str, Any] = {}
    with Tracker(record, [one.name for one in data]) as tracker:
        runner = Runner(request, cluster, record, data, folder, memory_share, tracker.log_or_defer)
        try:
            # One machine takes the data sets in turn, so that cheap ones finish early. A cluster takes all at once.
            for group in [[one] for one in data] if cluster.is_local else [data]:
                for stage in request.space.stages:
                    runner.run(group, stage)
                winners = {one.name: found[0] for one in group if (found := ranked(record.of(one.name)))}
                for winner in winners.values():
                    if not trials.weights(winner.best_trial.cell).is_stored() and winner.settings.is_joint:
                        cluster.call(worker.restore_weights, winner.best_trial.cell)
                if group[-1] is data[-1]:
                    cluster.close()  # hands its memory back before models are loaded here
                for name, winner in winners.items():
                    best[name] = _deliver(winner, folder / name)
                    best[name]["registered"] = tracker.register(winner.best_trial, folder / name / "model")
            is_whole = not runner.is_cut_short and all(trial.result for trial in record.trials)
            record.status = "complete" if tracker.catch_up() and is_whole else "incomplete"
        except UserError:
            record.status = "incomplete"
            raise
        except BaseException:
            record.status = "incomplete"
            progress.say(f"Stopped. What finished is in {folder}, and the same command resumes from there.")
            raise
        finally:
            runner.save()
            summary = {
                "status": record.status,
                "trials": count_trials(record, runner.stopped_early),
                "best": best,
            }
            write_json(folder / SUMMARY_FILE, summary, indent=1)
        progress.say("Writing the report", transient=True)
        report = write_report(record, folder)
        summary["report"] = str(report)
        write_json(folder / SUMMARY_FILE, summary, indent=1)
        tracker.log_files(report.parent, folder / SUMMARY_FILE)
    for line in closing_lines(record, summary):
        progress.say(line)
    return summary


def _deliver(winner: Candidate, folder: Path) -> dict[str, Any]:
    """Save the winner's best seed. The figures are that model's own, and `mean` is over all its seeds."""
    trial = winner.best_trial
    assert trial.result is not None
    progress.say(f"{trial.data}: saving the winner", transient=True)
    export.save_model(trial.cell, folder / "model")
    entry: dict[str, Any] = {
        "settings": flatten(trial.settings),
        "test_accuracy": None,
    } | trial.result.metrics
    entry |= {"model": str(folder / "model")} | ({"mean": winner.metrics} if len(winner.trials) > 1 else {})
    if export.save_unlabelled_predictions(trial.cell, folder / export.UNLABELLED_FILE):
        entry["unlabelled"] = str(folder / export.UNLABELLED_FILE)
    return entry
