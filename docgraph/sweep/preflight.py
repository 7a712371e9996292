"""What has to hold before a cluster is given any trial."""

from typing import Any

from docgraph.cache.store import Store
from docgraph.errors import UserError
from docgraph.sweep import witness
from docgraph.sweep.cluster import Cluster
from docgraph.tracking.client import open_experiment
from docgraph.waiting import Wait, patience


def check(cluster: Cluster, store: Store, encoders: list[str]) -> None:
    """MLflow answers, a node fits a trial, and every node sees the cache and the `encoders` folders."""
    open_experiment()
    try:
        probe = witness.leave_probe(store)
    except OSError as error:
        raise UserError(f"the cache can't be written to: {error}") from None
    try:
        ray, share = cluster.ray, cluster.share(whole_device=True)
        ask = ray.remote(num_cpus=0, max_retries=0)(witness.complaint)
        if not cluster.nodes.slots(share):  # this makes an autoscaler start a node
            cluster.call(int)
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        answers = [
            ask.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(
                store, probe, encoders
            )
            for node, resources in cluster.nodes.alive(fresh=True).items()
            if resources.get("CPU")
        ]
        _hear(ray, answers)
    finally:
        store.remove(probe)


def _hear(ray: Any, answers: list[Any]) -> None:
    wait = Wait()
    while answers:
        if wait.seconds > patience():
            raise TimeoutError(f"{len(answers)} of the nodes didn't say whether they can reach the cache")
        wait.mention(f"{len(answers)} of the nodes to try the cache")
        ready, answers = ray.wait(answers, timeout=1)
        try:
            complaint = ray.get(ready[0]) if ready else None
        except ray.exceptions.RayTaskError as error:
            cause = str(error).strip().splitlines()[-1]
            complaint = f"a node can't run docgraph ({cause}); install the same version on every node"
        except ray.exceptions.RayError:  # lost meanwhile, which a sweep bears
            continue
        if complaint:
            raise UserError(complaint)
