"""One cell, from a data source and layers of settings, with no Ray and no MLflow."""

from docgraph import progress
from docgraph.cache.store import Store
from docgraph.corpus.corpus import Corpus
from docgraph.corpus.documents import DataSource, Documents
from docgraph.corpus.sources import outline, read_documents
from docgraph.errors import UserError
from docgraph.pipeline.cell import Cell, Resolved, store_corpus
from docgraph.pipeline.edge_steps import check_size
from docgraph.pipeline.scripts import script_notes
from docgraph.settings import Flat, Settings, build_settings
from docgraph.training.hardware import Hardware


def with_precision(settings: Settings, hardware: Hardware) -> Settings:
    return (
        settings.model_copy(update={"precision": hardware.precision})
        if settings.precision == "auto"
        else settings
    )


def make_cell(data: DataSource | Documents, *layers: Flat, store: Store | None = None) -> Cell:
    defaults = outline(data).defaults if isinstance(data, DataSource) else {}
    settings = with_precision(build_settings(defaults, *layers), Hardware.here())
    if settings.average > 1:
        raise UserError("average picks among the cells of a sweep; use it in a space, or leave it at 1")
    resolved, store = Resolved.of(settings), store or Store.open()
    corpus = Corpus.split(
        read_documents(data, store.folder) if isinstance(data, DataSource) else data, settings.data
    )
    cell = Cell(store, store_corpus(store, corpus), settings, resolved)
    check_size(cell)
    for note in corpus.notes + script_notes(cell):
        progress.say(f"{corpus.name}: {note}")
    return cell
