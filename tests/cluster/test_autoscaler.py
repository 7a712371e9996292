"""Ray's own autoscaler, with local processes for nodes, starting from a head that runs no trial."""

import pytest
import yaml

from docgraph.settings.presets import preset
from tests.cluster.ray_nodes import RayNodes
from tests.cluster.sweeps import Sweep

pytestmark = pytest.mark.cluster

HEAD = "f" * 51 + "00000"
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
SPACE = {"settings": preset("textgcn"), "stages": [{"axes": {"seed": [0, 1]}}], "baselines": False}


def start_autoscaling_head(nodes):
    worker = {"CPU": 1, "object_store_memory": 80 * 2**20}
    lists = ["initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands"]
    lists += ["head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files"]
    config = {name: [] for name in lists} | {
        "cluster_name": "test",
        "max_workers": 1,
        "idle_timeout_minutes": 30,
        "provider": {
            "type": "external",
            "module": PROVIDER,
            "gcs_address": nodes.address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 1},
        },
        "auth": {},
        "file_mounts": {},
    }
    (nodes.folder / "autoscaling.yaml").write_text(yaml.safe_dump(config))
    environment = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "DOCGRAPH_LOCAL_CACHE": str(nodes.disk),
    }
    nodes.start_head(environment, autoscaling_config=str(nodes.folder / "autoscaling.yaml"))


def test_workers_at_zero_are_waited_for_and_what_none_can_offer_is_refused(
    aws, mlflow, documents, tiny_encoder, tmp_path
):
    with (
        RayNodes(aws) as nodes,
        Sweep("autoscaled", tmp_path, nodes, mlflow, documents, tiny_encoder, SPACE) as sweep,
    ):
        start_autoscaling_head(nodes)
        possible, impossible = sweep.start(), sweep.start("--gpus-per-trial", 1)
        assert possible.finish()["trials"] == {"total": 2, "trained": 2, "reused": 0, "failed": 0}
        impossible.finish(status=2)
        assert "no node has 1 CPU and 1 GPU, and the cluster can't add one" in impossible.said
