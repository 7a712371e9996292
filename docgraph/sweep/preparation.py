"""Building the steps that cells share, before their trials start."""

from collections import defaultdict

from docgraph.cache.keys import Step
from docgraph.pipeline.record import Trial
from docgraph.pipeline.trial import shared_steps
from docgraph.sweep import worker
from docgraph.sweep.cluster import Cluster
from docgraph.sweep.tasks import WorkerDied
from docgraph.sweep.worker import Failure


def prepare(cluster: Cluster, trials: list[Trial]) -> dict[Trial, Failure]:
    """The trials that can't be trained, because a step of theirs failed."""
    failures: dict[Trial, Failure] = {}
    while trials:
        groups = _groups(cluster, trials)
        calls = [([trial.cell for trial in group],) for group in groups]
        trials = []
        for group, outcome in zip(groups, cluster.map(worker.prepare, calls) if calls else [], strict=True):
            if isinstance(outcome, WorkerDied):
                failures |= _blame(group, outcome)
                trials += [trial for trial in group if trial not in failures]
            else:
                failures |= {trial: failure for trial, failure in zip(group, outcome, strict=True) if failure}
    return failures


def _missing(trial: Trial, stored: set[Step]) -> Step | None:
    for shared in shared_steps(trial.cell):
        if shared.step not in stored and not shared.is_stored():
            return shared.step
        stored.add(shared.step)
    return None


def _groups(cluster: Cluster, trials: list[Trial]) -> list[list[Trial]]:
    """A cluster builds each data set's encoders side by side. One machine gains nothing by that."""
    groups: defaultdict[object, list[Trial]] = defaultdict(list)
    stored: set[Step] = set()
    for trial in trials:
        if trial.is_baseline or _missing(trial, stored):
            settings = trial.settings
            groups[cluster.is_local or (trial.data, settings.encoder, settings.finetune)].append(trial)
    return list(groups.values())


def _blame(group: list[Trial], death: WorkerDied) -> dict[Trial, Failure]:
    """Steps are built in order, so the first that is missing killed the worker. Only its cells fail."""
    stored: set[Step] = set()
    missing = {trial: _missing(trial, stored) for trial in group}
    culprit = next(filter(None, missing.values()), None)
    cause = f"building its {culprit.kind}, {death}" if culprit else str(death)
    return {trial: Failure(cause) for trial in group if missing[trial] == culprit}
