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
from docgraph.errors import StorageError, TrainingError, UserError
from docgraph.pipeline import trial
from docgraph.pipeline.cell import Cell
from docgraph.sweep.witness import blind_spot

USER_HOME = "DOCGRAPH_USER_HOME"
CALLED_EXIT = "a plug-in or a library called exit()"


@dataclass(frozen=True)
class Share:
    """What one trial or task gets."""

    cpus: int
    gpus: float
    threads: int

    def __str__(self) -> str:
        return f"{self.cpus} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")


@dataclass(frozen=True)
class Failure:
    cause: str
    is_mistake: bool = False
    """Whether it is the user's."""


def enter(share: Share) -> str:
    """The id of this node."""
    import ray

    torch.set_num_threads(share.threads)
    if not share.gpus:  # Ray leaves the node's GPUs visible to work that asked for none
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if USER_HOME in os.environ:  # Ray's own processes got a private one
        os.environ["HOME"] = os.environ[USER_HOME]
    return ray.get_runtime_context().get_node_id()


def check_storage(cell: Cell) -> None:
    """For the nodes that join after the preflight."""
    if complaint := blind_spot(cell.store, cell.corpus_step):
        raise StorageError(complaint)


def release_free_memory() -> None:
    """glibc keeps the holes that freed tensors leave, and over many epochs they double a worker's memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def describe(error: Exception) -> str:
    if isinstance(error, UserError | TrainingError | StorageError):
        return str(error)
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return f"it ran out of memory ({str(error) or type(error).__name__})"
    return f"{type(error).__name__}: {error}"


def with_progress(share: Share, work: Callable[..., Any], *arguments: Any) -> Iterator[tuple[str, Any]]:
    """Yield the node, then the work's progress messages as they come, and last its result or its exception."""
    yield "node", enter(share)
    events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

    def run() -> None:
        try:
            with progress.sent_to(lambda *message: events.put(("say", message))):
                events.put(("result", work(*arguments)))
        except Exception as error:
            events.put(("error", error))
        except SystemExit:  # or else this thread would end unheard, and the task never
            events.put(("error", TrainingError(CALLED_EXIT)))

    threading.Thread(target=run, daemon=True).start()
    while (event := events.get())[0] == "say":
        yield event
    yield event


def prepare(cells: list[Cell]) -> list[Failure | None]:
    """Build the cells' shared steps."""
    check_storage(cells[0])
    broken: dict[Step, Exception] = {}
    errors: list[Failure | None] = []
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
        except StorageError:
            raise
        except Exception as error:
            errors.append(Failure(describe(error), isinstance(error, UserError)))
    return errors
