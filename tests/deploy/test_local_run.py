import json
import os
import shutil
import subprocess
import sys

import pytest

from docgraph.settings import Settings
from tests.cluster.services import program
from tests.commands import Project
from tests.deploy.kube import ROOT

pytestmark = pytest.mark.cluster
# Only loopback, an /etc/hosts of its own, and not root.
ISOLATE = ["unshare", "--net", "--mount", "--map-user=65534", "--map-group=65534", "--keep-caps"]
ISOLATE += ["--pid", "--mount-proc", "--kill-child"]  # so that no process outlives the test


@pytest.mark.parametrize("overlay", ["cpu", "gpu-bucket"])
def test_the_manifests_commands_end_with_a_registered_model(overlay, tmp_path, documents, tiny_encoder):
    for name in ("kubectl", "postgres", "weed", "ip", "unshare"):
        program(name)
    if subprocess.run([*ISOLATE, "true"]).returncode:
        assert not os.environ.get("CI"), "CI has to be able to make a network namespace"
        pytest.skip("a network namespace can't be made here")
    # The tiny encoder poses as the default one, already downloaded.
    encoder, revision = Settings().encoder.name, "0" * 40
    cached = tmp_path / "seed" / "huggingface" / "hub" / f"models--{encoder.replace('/', '--')}"
    shutil.copytree(tiny_encoder, cached / "snapshots" / revision)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(revision)
    (tmp_path / "data").mkdir()
    Project.create(tmp_path / "data", documents, encoder, [{"axes": {"model.gnn_weight": [0.3, 0.7]}}])

    watcher = [*ISOLATE, sys.executable, ROOT / "tests" / "sweep" / "watch_network.py"]
    command = [*watcher, sys.executable, "-m", "tests.deploy.run_overlay", overlay, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=900)

    network = json.loads(done.stdout)
    assert network["status"] == 0, done.stderr
    assert json.loads((tmp_path / "seen.json").read_text()) == {
        "job": "SUCCEEDED",
        "champion": "1",
        "model's files": 200,
        "sweeps are administrators": False,
        "ray without a token": 401,
        "mlflow without a password": 401,
        "hosts": [200, 200, 403],
        "probes": [200, 200, 200],
    }, done.stderr
    assert (network["asked"], network["unroutable"]) == ([], 0)
