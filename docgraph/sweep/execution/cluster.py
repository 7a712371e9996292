"""Ray: a private instance that stays on this machine, or a cluster. It starts when there is work for it."""

import logging
import math
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

from docgraph import progress
from docgraph.cache.store import LOCAL_VARIABLE
from docgraph.errors import UserError
from docgraph.sweep.execution import ray_internals, scratch
from docgraph.sweep.execution.nodes import Nodes
from docgraph.sweep.execution.worker import USER_HOME, Share
from docgraph.sweep.planning.request import Request
from docgraph.training.hardware import cuda_problem, usable_cores

_MAX_THREADS = 16
_TOKEN = secrets.token_hex(32)  # one for the process, since Ray remembers the first that it reads
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` installs a handler of its own, which would exit with no word and no summary."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    except SystemExit as stop:
        if stop.code == signal.SIGTERM and callable(handler):
            handler(signal.SIGTERM, None)
        raise
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


class Cluster(ExitStack):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request
        self.is_local, self.was_used = request.address is None, False
        if self.is_local and request.gpus_per_trial == 0:
            self.enter_context(_environment({"CUDA_VISIBLE_DEVICES": ""}))

    @cached_property
    def ray(self) -> Any:
        self.was_used = True
        self.enter_context(_environment(_QUIET))
        progress.say("Starting Ray" if self.is_local else "Connecting to Ray", transient=True)
        with _keeping_sigterm():
            return self._start_here() if self.is_local else self._connect()

    @cached_property
    def nodes(self) -> Nodes:
        self.callback((nodes := Nodes(self.ray)).ask_for, [])
        return nodes

    @property
    def devices(self) -> int:
        """How many share a sweep's estimated work. One machine counts as one, so asking doesn't start Ray."""
        return 1 if self.is_local else max(1, self.nodes.slots(self.share(whole_device=True)))

    @cached_property
    def scratch(self) -> Path:
        # Directly under /tmp, because the paths of Ray's sockets have a length limit.
        return self.enter_context(scratch.scratch_folder("/tmp" if Path("/tmp").is_dir() else None))

    def _start_here(self) -> Any:
        """Loopback only, and with a home whose bootstrap file keeps Ray from probing cloud metadata addresses."""
        (self.scratch / "ray_bootstrap_config.yaml").write_text("{}")
        private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_REPORT_URL": "none:"}
        self.enter_context(_environment(private))
        import ray

        if ray.is_initialized():  # the caller's own, which is the caller's to stop
            return ray
        ray_internals.keep_to_loopback()
        self.enter_context(_environment({"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN)}))
        self.callback(ray.shutdown)
        inherited = {"HF_HOME": HF_HOME, USER_HOME: str(Path.home()), "HOME": str(self.scratch)}
        # Without SPT_NOENV, a process that changes its title overwrites the mark.
        inherited |= {scratch.MARK: str(self.scratch), "SPT_NOENV": "1"}
        # Ray's memory monitor would kill trials whenever other programs had filled this machine's memory.
        inherited["RAY_memory_monitor_refresh_ms"] = "0"
        # At Ray's default of 15, any other program would take a core from training.
        inherited["RAY_worker_niceness"] = "0"
        # Tune's actors have an environment of their own, so they can't use workers that were started ahead.
        inherited |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
        if local := os.environ.get(LOCAL_VARIABLE):  # trials run in folders of their own
            inherited[LOCAL_VARIABLE] = str(Path(local).expanduser().resolve())
        with _environment(inherited), ray_internals.without_monitors():
            ray.init(
                "local",
                num_cpus=usable_cores(),
                object_store_memory=200 * 2**20,  # arrays travel through the cache, not through Ray
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                _temp_dir=str(self.scratch),
            )
        return ray

    def _connect(self) -> Any:
        import ray

        address = str(self._request.address)
        try:
            if address != "auto":  # Ray itself would retry for many minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            if not ray.is_initialized():
                self.callback(ray.shutdown)
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except (OSError, ValueError) as error:
            raise UserError(
                f"no Ray cluster answers at --address {address} ({str(error).splitlines()[0]}); "
                "give HOST:PORT or auto, and its token in RAY_AUTH_TOKEN"
            ) from None
        except RuntimeError as error:
            raise UserError(
                f"the cluster at {address} can't be joined ({' '.join(str(error).split())}); "
                "install its versions of Ray and Python"
            ) from None
        return ray

    @cached_property
    def _has_unusable_gpu(self) -> bool:
        """On a cluster, the worker refuses one."""
        if problem := self.is_local and self.nodes.most("GPU") and cuda_problem():
            progress.say(f"This machine has a GPU, but {problem}. Training uses all the cores instead.")
        return bool(problem)

    def share(self, whole_device: bool, memory_share: float = 0, is_step: bool = False) -> Share:
        """`whole_device` is for work that runs an encoder. `memory_share` is the part of a device's memory needed."""
        request, cpus = self._request, max(1, self.nodes.most("CPU"))
        fitting = max(1, math.floor(0.8 / memory_share)) if memory_share else 4
        gpus = 0 if request.gpus_per_trial == 0 or self._has_unusable_gpu else request.gpus_per_trial
        if gpus is None or gpus == "auto":
            has_gpus = self.nodes.most("GPU") or (gpus == "auto" and not self.is_local)
            gpus = 0 if not has_gpus else 1 if whole_device else 100 // min(4, fitting) / 100
        # The thread count decides rounding, so memory changes only how many CPUs a trial holds.
        threads = request.cpus_per_trial or (
            1 if gpus else min(cpus, _MAX_THREADS) if whole_device else max(1, cpus // 4)
        )
        held = threads if gpus or request.cpus_per_trial else max(threads, math.ceil(cpus / fitting))
        if self.is_local and (held > cpus or (gpus and not self.nodes.most("GPU"))):
            raise UserError(
                f"a trial asks for {held} CPUs and {gpus:g} GPUs, and this machine has {cpus} and "
                f"{self.nodes.most('GPU')}; lower --cpus-per-trial or --gpus-per-trial"
            )
        if is_step and self.is_local:  # side by side, they could exhaust the memory
            return Share(math.ceil(gpus), held if gpus else max(held, min(cpus, _MAX_THREADS)), threads)
        return Share(gpus, held, threads)
