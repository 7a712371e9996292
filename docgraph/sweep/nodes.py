"""A cluster's nodes as they come and go: whether work can be placed, and whose fault a death was."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

from docgraph.errors import UserError
from docgraph.progress import duration
from docgraph.sweep.worker import Share
from docgraph.waiting import WAIT_VARIABLE, Wait, patience

Resources = dict[str, float]

_FRESH_FOR = 1
_AUTOSCALER_GRACE = 20
_CRASHES_BORNE = 3
_DEATHS_BORNE = 25
"""Lost nodes have a limit too, since a cell that exhausts a container's memory may take its node with it."""


def _slots(node: Resources, share: Share) -> int:
    return int(
        min(node.get("CPU", 0) // share.cpus, node.get("GPU", 0) // share.gpus if share.gpus else math.inf)
    )


class Nodes:
    def __init__(self, ray: Any) -> None:
        self._ray, self._read_at = ray, -math.inf
        self._alive: dict[str, Resources] = {}
        self._seen: dict[str, Resources] = {}

    def alive(self, fresh: bool = False) -> dict[str, Resources]:
        if fresh or time.monotonic() - self._read_at > _FRESH_FOR:
            self._alive = {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}
            self._seen |= self._alive
            self._read_at = time.monotonic()
        return self._alive

    def most(self, resource: str) -> int:
        """On any node so far, so that a trial's share doesn't change while nodes are being replaced."""
        self.alive(fresh=True)
        return int(max(node.get(resource, 0) for node in self._seen.values()))

    def slots(self, share: Share) -> int:
        return sum(_slots(node, share) for node in self.alive().values())

    def can_never_fit(self, share: Share) -> bool:
        """No node has fitted, and the autoscaler says that it can't add one. Only its version 2 says so."""
        if any(_slots(node, share) for node in self._seen.values()):
            return False
        from ray.core.generated import autoscaler_pb2
        from ray.experimental.internal_kv import internal_kv_get_gcs_client

        server = internal_kv_get_gcs_client()
        reply: Any = autoscaler_pb2.GetClusterStatusReply  # type: ignore[attr-defined]
        state = reply.FromString(server.get_cluster_status(timeout_s=60)).autoscaling_state
        if state.pending_instances or state.pending_instance_requests:  # it may only be at its limit
            return False
        asked = {"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})
        return any(dict(request.resources_bundle) == asked for request in state.infeasible_resource_requests)


@dataclass
class Vigil:
    """Speaks up while none of the submitted work runs, and gives up if no node comes that fits it."""

    nodes: Nodes
    share: Share
    _idle: Wait | None = None
    _without_node: Wait | None = None
    _refused: Wait | None = None

    def check(self, is_running: bool) -> None:
        if is_running:
            self._idle = self._without_node = self._refused = None
            return
        self._idle = self._idle or Wait()
        if self.nodes.slots(self.share):
            self._without_node = self._refused = None
            self._idle.mention(f"a worker with {self.share} to start or come free")
            return
        self._without_node = self._without_node or Wait()
        self._refused = (self._refused or Wait()) if self.nodes.can_never_fit(self.share) else None
        remedy = "add such a node, or lower --cpus-per-trial or --gpus-per-trial"
        if self._refused and self._refused.seconds > _AUTOSCALER_GRACE:
            raise UserError(f"no node has {self.share}, and the cluster can't add one; {remedy}")
        if self._without_node.seconds > patience():
            raise TimeoutError(
                f"no node with {self.share} has come in {duration(patience())}; {remedy}, or raise {WAIT_VARIABLE}"
            )
        self._idle.mention(f"a node with {self.share}")


@dataclass
class Deaths:
    """Those of the workers that ran one piece of work."""

    nodes: Nodes
    _places: list[str | None] = field(default_factory=list)

    def add(self, node: str | None) -> str | None:
        """Why the work is given up, or None if it deserves another try. `node` is None if it never started."""
        self._places.append(node)
        # Judged afresh each time, because Ray notices a lost node only after its workers.
        alive = self.nodes.alive(fresh=True)
        if (crashes := sum(place in alive for place in self._places)) > _CRASHES_BORNE:
            return f"its process died {crashes} times, most likely out of memory"
        if len(self._places) > _DEATHS_BORNE:
            return f"its worker or node was lost {len(self._places)} times; it may exhaust a node's memory"
        return None
