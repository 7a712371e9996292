"""The command `ray`, for a worker that stays on loopback.

The variable that keeps Ray from looking for an outward address also makes `ray start` refuse to join a cluster.
"""

from types import SimpleNamespace

from ray.scripts import scripts

scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
