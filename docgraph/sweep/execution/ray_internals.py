"""Every use of a private part of Ray. `tests/sweep/test_ray_internals.py` fails if an upgrade moves one."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import DEFAULT, patch


def keep_to_loopback() -> None:
    """Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER as it is imported, which the caller may have done already."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def without_monitors() -> AbstractContextManager[object]:
    """Around `ray.init`. A private instance needs no autoscaler, log forwarder or statistics, which take seconds."""
    unwanted = dict.fromkeys(["start_monitor", "start_log_monitor", "start_api_server"], DEFAULT)
    return patch.multiple("ray._private.node.Node", **unwanted)


def refused_requests() -> list[dict[str, float]]:
    """The resources that the autoscaler says no node can offer. Only its version 2 says so."""
    from ray.core.generated import autoscaler_pb2
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    status = internal_kv_get_gcs_client().get_cluster_status(timeout_s=60)
    reply: Any = autoscaler_pb2.GetClusterStatusReply  # type: ignore[attr-defined]
    state = reply.FromString(status).autoscaling_state
    if state.pending_instances or state.pending_instance_requests:  # it may only be at its limit
        return []
    groups = state.infeasible_gang_resource_requests
    return [dict(request.resources_bundle) for group in groups for request in group.requests]


def survive_memory_kills(controller: Any) -> None:
    """Tune ends its whole run when Ray's memory monitor kills an actor. Have it see an actor that died."""
    from ray.exceptions import OutOfMemoryError, RayActorError

    manager = controller._tune_controller._actor_manager

    def task_failed(tracked_actor_task: Any, exception: Exception) -> None:
        if isinstance(exception, OutOfMemoryError):
            exception = RayActorError(error_msg=str(exception))
        type(manager)._actor_task_failed(manager, tracked_actor_task, exception)

    manager._actor_task_failed = task_failed


def spare_starting_actors(controller: Any) -> None:
    """Tune kills a job's actor while it starts, if another falls idle. The next job then has to start a new one."""
    tune = controller._tune_controller

    def reuse(trial: Any) -> bool:
        is_starting = (
            tune._trial_to_actor.get(trial) in tune._actor_manager._live_actors_to_ray_actors_resources
        )
        if is_starting and trial not in tune._resetting_trials:
            return False
        return type(tune)._maybe_reuse_cached_actor(tune, trial)

    tune._maybe_reuse_cached_actor = reuse


def keep_idle_actors(controller: Any, resources: Any, more: int) -> None:
    """Have Tune keep so many more idle actors, or fewer. By itself it keeps one, and never lets it go."""
    cache = controller._tune_controller._actor_cache
    cache._may_keep_one = False
    cache.increase_max(resources, more)
