"""What runs in Ray's worker processes."""

import ctypes
import os
import platform
import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from docgraph import progress
from docgraph.cache.keys import Step
from docgraph.errors import TrainingError, UserError
from docgraph.pipeline import trial
from docgraph.pipeline.cell import Cell

USER_HOME = "DOCGRAPH_USER_HOME"


@dataclass(frozen=True)
class Share:
    """What one trial or task gets."""

    cpus: int
    gpus: float
    threads: int
    at_once: int


def enter(share: Share) -> None:
    torch.set_num_threads(share.threads)
    if not share.gpus:  # Ray leaves the node's GPUs visible to work that asked for none
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if USER_HOME in os.environ:  # Ray's own processes got a private one
        os.environ["HOME"] = os.environ[USER_HOME]


def release_free_memory() -> None:
    """glibc keeps the holes that freed tensors leave, and over many epochs they double a worker's memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, UserError | TrainingError) else f"{type(error).__name__}: {error}"


def with_progress(share: Share, work: Callable[..., Any], *arguments: Any) -> Iterator[tuple[str, Any]]:
    """Yield the work's progress messages as they come, and last its result or its exception."""
    enter(share)
    events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

    def run() -> None:
        try:
            with progress.sent_to(lambda *message: events.put(("say", message))):
                events.put(("result", work(*arguments)))
        except Exception as error:
            events.put(("error", error))

    threading.Thread(target=run, daemon=True).start()
    while (event := events.get())[0] == "say":
        yield event
    yield event


def prepare(cells: list[Cell]) -> list[tuple[str, bool] | None]:
    """Build the cells' shared steps. For each cell, None or its error and whether that is a user's mistake."""
    broken: dict[Step, Exception] = {}
    errors: list[tuple[str, bool] | None] = []
    for cell in cells:
        try:
            for shared in trial.shared_steps(cell):
                if shared.step in broken:
                    raise broken[shared.step]
                try:
                    shared.folder()
                except Exception as error:
                    broken[shared.step] = error
                    raise
            trial.check_fits(cell)
            if cell.settings.is_baseline:  # its head is fitted by now, so this only scores it
                trial.trial(cell).folder()
            errors.append(None)
        except Exception as error:
            errors.append((describe(error), isinstance(error, UserError)))
    return errors
