"""What a sweep leaves in its folder for each data set's winner."""

from pathlib import Path
from typing import Any

from docgraph import progress
from docgraph.cache.files import read_json
from docgraph.errors import UserError
from docgraph.inference.folder import check_target, make_folder
from docgraph.pipeline import export
from docgraph.pipeline import trial as trials
from docgraph.pipeline.record import RECORD_FILE, recorded_outcome
from docgraph.pipeline.selection import Candidate
from docgraph.report.page import PAGE_FILE, REPORT_FOLDER, check_report_folder
from docgraph.settings import flatten
from docgraph.sweep.cluster import Cluster

SUMMARY_FILE = "summary.json"
MODEL_FOLDER = "model"


def claim_folder(wanted: Path, data_names: list[str]) -> Path:
    """Refuse, before any training, a folder where the sweep would replace files that aren't its own."""
    folder = make_folder(wanted)
    if (folder / SUMMARY_FILE).exists() and not (folder / RECORD_FILE).exists():
        raise UserError(f"{folder / SUMMARY_FILE} is not a sweep's; move it, or choose another --out")
    check_report_folder(folder)
    for name in data_names:
        check_target(make_folder(folder / name) / MODEL_FOLDER)
        export.check_unlabelled_target(folder / name / export.UNLABELLED_FILE)
    return folder


def reported_outcome(folder: Path) -> str | None:
    """What the folder's report shows, if a sweep got as far as writing it."""
    try:
        is_whole = (
            "report" in read_json(folder / SUMMARY_FILE) and (folder / REPORT_FOLDER / PAGE_FILE).exists()
        )
    except (OSError, ValueError):
        return None
    return recorded_outcome(folder) if is_whole else None


def restore_weights(winner: Candidate, folder: Path, cluster: Cluster) -> None:
    """Train the winner again where trials run, if its model is needed and its weights are gone."""
    trial = winner.best_trial
    if not (export.is_saved(trial.cell, folder / MODEL_FOLDER) or trials.has_weights(trial.cell)):
        progress.say(f"{trial.data}: the winner's weights are no longer cached, so it is trained again")
        cluster.call(trials.ensure_weights, trial.cell)
        trial.result, trial.reused = trials.load_result(trial.cell, trial.sees_test), False


def deliver(winner: Candidate, folder: Path) -> dict[str, Any]:
    """Save the winner's best seed. The figures are that model's own, and `mean` is over all its seeds."""
    trial = winner.best_trial
    progress.say(f"{trial.data}: saving the winner", transient=True)
    export.save_model(trial.cell, folder / MODEL_FOLDER)
    for seed in winner.trials:
        seed.result, seed.sees_test = trials.load_result(seed.cell), True
    entry: dict[str, Any] = {"settings": flatten(trial.settings), "test_accuracy": None}
    entry |= trials.load_result(trial.cell).metrics
    if trial.cell.partners:
        entry["averaged_with"] = [flatten(partner.settings) for partner in trial.cell.partners]
    entry["model"] = str(folder / MODEL_FOLDER)
    if len(winner.trials) > 1:
        entry["mean"] = winner.metrics
    if export.save_unlabelled_predictions(trial.cell, folder / export.UNLABELLED_FILE):
        entry["unlabelled"] = str(folder / export.UNLABELLED_FILE)
    return entry
