"""Run one Ray node, with the `RayParams` that are given as JSON. `ray start` refuses workers on loopback."""

import json
import signal
import sys
from pathlib import Path

from ray._private.node import Node
from ray._private.parameter import RayParams

ready, options = Path(sys.argv[1]), json.loads(sys.argv[2])
small = {"object_store_memory": 80 * 2**20, "include_dashboard": False, "include_log_monitor": False}
ports = {"min_worker_port": 0, "max_worker_port": 0, "node_manager_port": 0, "dashboard_agent_listen_port": 0}
node = Node(RayParams(**small, **ports, **options), head="gcs_address" not in options)
ready.touch()
signal.pause()
