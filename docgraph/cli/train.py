"""`docgraph train`"""

from argparse import Namespace
from pathlib import Path

from docgraph import progress
from docgraph.cli.common import Outcome, aligned, overrides, source
from docgraph.settings import build_settings, flatten
from docgraph.settings.presets import model_layers


def run(arguments: Namespace) -> Outcome:
    layers = model_layers(arguments.preset, overrides(arguments))
    # Before the slow imports, so that a wrong setting is refused at once.
    metric = build_settings(*layers).metric
    from docgraph.inference.folder import check_target, make_folder
    from docgraph.pipeline import export, trial
    from docgraph.pipeline.single import make_cell

    if arguments.out:
        check_target(arguments.out)
    make_folder(arguments.out.parent if arguments.out else Path("runs"))
    cell = make_cell(source(arguments, arguments.data), *layers)

    def unlabelled_file(folder: Path) -> Path:
        return folder.with_name(f"{folder.name}-{export.UNLABELLED_FILE}")

    def on_epoch(epoch: int, metrics: dict[str, float]) -> None:
        score = metrics[f"val_{metric}"]
        progress.say(
            f"Epoch {epoch} of at most {cell.settings.epochs}: validation {score:.2%}", transient=True
        )

    if arguments.out and not all(cell.corpus.labels):
        export.check_unlabelled_target(unlabelled_file(arguments.out.resolve()))
    trial.trial(cell, on_epoch).folder()
    folder = (
        arguments.out or Path("runs", f"{cell.corpus.name}-{export.model_identity(cell)[:8]}")
    ).resolve()
    export.save_model(cell, folder)
    result, files = trial.load_result(cell), {"model": str(folder)}
    if export.save_unlabelled_predictions(cell, unlabelled_file(folder)):
        files["unlabelled"] = str(unlabelled_file(folder))
    how = {"recipe": cell.settings.recipe, "scoring": cell.settings.data.scoring}
    shown = ("accuracy", "macro_f1", *(["micro_f1"] * cell.corpus.multi_label))
    scores = {name: f"{value:.2%}" for name, value in result.metrics.items() if name.endswith(shown)}
    outcome = {"test_accuracy": None} | result.metrics | how | files | {"settings": flatten(cell.settings)}
    return outcome, aligned([list(row) for row in (how | scores | files).items()])
