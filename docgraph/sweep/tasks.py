"""Ray tasks that pass on their progress, and are tried again when their worker dies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from docgraph import progress
from docgraph.errors import TrainingError
from docgraph.sweep import worker
from docgraph.sweep.nodes import Deaths, Nodes, Vigil
from docgraph.sweep.worker import Share


class WorkerDied(TrainingError):
    """Too often, on one piece of work."""


@dataclass
class _Call:
    number: int
    deaths: Deaths
    node: str | None = None


def run_tasks(
    ray: Any, nodes: Nodes, share: Share, work: Callable[..., Any], calls: Sequence[Sequence[Any]]
) -> list[Any]:
    """Each call's result, or a `WorkerDied` in its place. An exception of the work's own is raised."""
    # A process exits after its call, to hand its memory back.
    task = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_calls=1, max_retries=0)(
        worker.with_progress
    )
    outcomes: dict[int, Any] = {}
    streams: dict[Any, _Call] = {}
    vigil = Vigil(nodes, share)

    def submit(number: int, deaths: Deaths) -> None:
        streams[task.remote(share, work, *calls[number])] = _Call(number, deaths)

    for number in range(len(calls)):
        submit(number, Deaths(nodes))
    while streams:
        vigil.check(any(call.node for call in streams.values()))
        for stream in ray.wait(list(streams), timeout=1)[0]:
            call = streams[stream]
            try:
                kind, value = ray.get(next(stream))
            except ray.exceptions.RayTaskError:
                raise
            except (ray.exceptions.RayError, StopIteration):
                del streams[stream]
                if cause := call.deaths.add(call.node):
                    outcomes[call.number] = WorkerDied(cause)
                else:
                    progress.say("A worker was lost, and its work resumes on another")
                    submit(call.number, call.deaths)
                continue
            if kind == "node":
                call.node = value
            elif kind == "say":
                progress.say(*value)
            elif kind == "error":
                raise value
            else:
                outcomes[streams.pop(stream).number] = value
    return [outcomes[number] for number in range(len(calls))]
