"""The private parts of Ray that docgraph touches are still where it looks for them."""

import inspect
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from docgraph.sweep.execution import ray_internals


def test_ray_can_be_kept_to_loopback_after_its_import(monkeypatch):
    from ray._private import ray_constants, services

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)  # raises if it is gone
    ray_internals.keep_to_loopback()
    assert services.get_node_ip_address() == "127.0.0.1"


def test_the_autoscalers_refusals_are_read(monkeypatch):
    from ray._raylet import InnerGcsClient
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    assert hasattr(InnerGcsClient, "get_cluster_status")
    reply = GetClusterStatusReply()
    reply.autoscaling_state.infeasible_gang_resource_requests.add().requests.add(resources_bundle={"CPU": 64})
    server = SimpleNamespace(get_cluster_status=lambda timeout_s: reply.SerializeToString())
    monkeypatch.setattr("ray.experimental.internal_kv.internal_kv_get_gcs_client", lambda: server)
    assert ray_internals.refused_requests() == [{"CPU": 64}]
    reply.autoscaling_state.pending_instances.add()
    assert ray_internals.refused_requests() == []


def test_tune_takes_a_kill_for_memory_as_the_death_of_one_actor():
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import OutOfMemoryError, RayActorError
    from ray.tune.execution.tune_controller import TuneController

    assert "self._actor_manager = RayActorManager(" in inspect.getsource(TuneController.__init__)
    manager, task = RayActorManager(Mock()), Mock()  # a real resource manager would start Ray
    manager._cleanup_actor = Mock()
    kill = {"tracked_actor_task": task, "exception": OutOfMemoryError("the node is full")}
    with pytest.raises(RuntimeError, match="unexpected exception"):  # once Tune bears it, the repair can go
        manager._actor_task_failed(**kill)
    ray_internals.survive_memory_kills(
        SimpleNamespace(_tune_controller=SimpleNamespace(_actor_manager=manager))
    )
    manager._actor_task_failed(**kill)
    assert isinstance(task._on_error.call_args.args[1], RayActorError)


def test_tune_keeps_as_many_idle_actors_as_it_is_told():
    from ray.tune.execution.tune_controller import TrialRunnerWrapper, TuneController
    from ray.tune.utils.object_cache import _ObjectCache

    assert "self._actor_cache = _ObjectCache(" in inspect.getsource(TuneController.__init__)
    cache = _ObjectCache(may_keep_one=True)
    controller = TrialRunnerWrapper(SimpleNamespace(_actor_cache=cache), trial_executor=None)
    ray_internals.keep_idle_actors(controller, "share", 2)
    assert [cache.cache_object("share", actor) for actor in "abc"] == [True, True, False]
    ray_internals.keep_idle_actors(controller, "share", -2)
    assert list(cache.flush_cached_objects()) == ["a", "b"]


def test_an_idle_actor_replaces_only_one_that_has_no_place_yet():
    from ray.tune.execution.tune_controller import TuneController

    assert "self._actor_manager._live_actors_to_ray_actors_resources" in inspect.getsource(TuneController)

    class Tune(SimpleNamespace):
        _maybe_reuse_cached_actor = Mock(spec=TuneController._maybe_reuse_cached_actor, return_value=True)

    tune = Tune(_trial_to_actor={"starting": "placed", "waiting": "unplaced"}, _resetting_trials=set())
    tune._actor_manager = SimpleNamespace(_live_actors_to_ray_actors_resources={"placed": None})
    ray_internals.spare_starting_actors(SimpleNamespace(_tune_controller=tune))
    assert [tune._maybe_reuse_cached_actor(job) for job in ("starting", "waiting", "new")] == [
        False,
        True,
        True,
    ]
