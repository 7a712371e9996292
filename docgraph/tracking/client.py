"""The connection to MLflow: `MLFLOW_TRACKING_URI`, or else `./mlflow.db`."""

import logging
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from docgraph.errors import UserError

DATABASE = "mlflow.db"
DEFAULT_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
}


def tracking_uri(must_exist: bool = False) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if must_exist and not Path(DATABASE).exists():
        raise UserError(
            f"there is no {DATABASE} here; run this where the sweep ran, or set MLFLOW_TRACKING_URI"
        )
    return f"sqlite:///{Path(DATABASE).resolve()}"


def without_password(uri: str) -> str:
    password = urlsplit(uri).password
    return uri.replace(f":{password}@", ":***@") if password else uri


def import_mlflow() -> Any:
    """MLflow reads these variables as it is imported."""
    for name, value in DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    return mlflow


def connect(must_exist: bool = False) -> Any:
    uri = tracking_uri(must_exist)
    database = uri.removeprefix("sqlite:///")
    try:
        # Two processes that open a new SQLite store together race its migrations.
        with FileLock(f"{database}.lock") if database != uri else nullcontext():
            client = import_mlflow().MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI", uri))
            client.search_experiments(max_results=1)
    except Exception as error:
        cause = str(error).splitlines()[0].replace(uri, without_password(uri))[:200]
        raise UserError(
            f"MLflow can't be used at {without_password(uri)} ({cause}); check MLFLOW_TRACKING_URI"
        ) from None
    return client
