"""MLflow's UI, on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from docgraph.errors import UserError
from docgraph.tracking.client import DEFAULT_ENVIRONMENT, tracking_uri

HOST = "127.0.0.1"


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serve(port: int) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """The UI's address once it answers, and its process. A remote tracking server is its own UI."""
    uri = tracking_uri(must_exist=True)
    if uri.startswith(("http://", "https://")):
        yield uri, None
        return
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        raise UserError(f"port {port} is taken or not allowed; choose another with --port") from None
    # The store's address may hold a password, so it stays off the command line.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
        "PYTHONWARNINGS": "ignore",
    }
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--uvicorn-opts", "--log-level error"]
    server = psutil.Popen(command, env=DEFAULT_ENVIRONMENT | os.environ | settings, stdout=subprocess.DEVNULL)
    try:
        while not _is_listening(port):
            if server.poll() is not None:
                raise UserError("MLflow's server didn't start; its message is above")
            time.sleep(0.2)
        yield f"http://{HOST}:{port}", server
    finally:
        if server.poll() is None:
            processes = [*server.children(recursive=True), server]
            for process in processes:
                process.terminate()
            psutil.wait_procs(processes, timeout=10)
