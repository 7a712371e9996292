"""`docgraph train`"""

from argparse import Namespace
from pathlib import Path

from docgraph import progress
from docgraph.cli.common import Outcome, aligned, overrides, source
from docgraph.settings import build_settings, flatten
from docgraph.settings.presets import model_layers


def run(arguments: Namespace) -> Outcome:
    layers = model_layers(arguments.preset, overrides(arguments))
    metric = build_settings(
        *layers
    ).metric  # before the slow imports, so that a wrong setting is refused at once
    from docgraph.inference.folder import check_target, make_folder
    from docgraph.pipeline import export, trial
    from docgraph.pipeline.single import make_cell

    if arguments.out:
        check_target(arguments.out)
    make_folder(arguments.out.parent if arguments.out else Path("runs"))
    cell = make_cell(source(arguments, arguments.data), *layers)

    def on_epoch(epoch: int, metrics: dict[str, float]) -> None:
        progress.say(
            f"Epoch {epoch} of at most {cell.settings.epochs}: validation {metrics[f'val_{metric}']:.2%}",
            True,
        )

    trial.trial(cell, on_epoch).folder()
    result = trial.load_result(cell)
    folder = (
        arguments.out or Path("runs", f"{cell.corpus.name}-{export.model_identity(cell)[:8]}")
    ).resolve()
    export.save_model(cell, folder)
    files, unlabelled = {"model": str(folder)}, folder.with_name(f"{folder.name}-{export.UNLABELLED_FILE}")
    if export.save_unlabelled_predictions(cell, unlabelled):
        files["unlabelled"] = str(unlabelled)
    how = {"recipe": cell.settings.recipe, "scoring": cell.settings.data.scoring}
    shown = ("accuracy", "macro_f1", *(["micro_f1"] * cell.corpus.multi_label))
    scores = {name: f"{value:.2%}" for name, value in result.metrics.items() if name.endswith(shown)}
    outcome = {"test_accuracy": None} | result.metrics | how | files | {"settings": flatten(cell.settings)}
    return outcome, aligned([list(row) for row in (how | scores | files).items()])
