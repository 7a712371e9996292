"""The sweeps' account on the MLflow server. One `kubectl apply` starts everything at once, so callers wait."""

import time

import requests

from docgraph import progress
from docgraph.deploy.environment import required
from docgraph.errors import UserError

ADMINISTRATOR = "admin"
WAIT_SECONDS = 900
_TIMEOUT = 30


def add_user() -> None:
    administrator = (ADMINISTRATOR, required("MLFLOW_AUTH_ADMIN_PASSWORD"))
    name, password = _client()
    user = {"username": name, "password": password}
    _wait_for(
        administrator, "check `kubectl logs deploy/mlflow`, and admin-password in the secret mlflow-server"
    )
    if requests.get(_url("get"), {"username": name}, auth=administrator, timeout=_TIMEOUT).ok:
        answer = requests.patch(_url("update-password"), json=user, auth=administrator, timeout=_TIMEOUT)
    else:
        answer = requests.post(_url("create"), json=user, auth=administrator, timeout=_TIMEOUT)
    if not answer.ok:
        raise UserError(
            f"MLflow refuses the user {name} ({answer.text[:200]}); check the secret mlflow-client"
        )
    progress.say(f"MLflow has the user {name}")


def wait_for_login() -> None:
    _wait_for(_client(), "check `kubectl logs deploy/mlflow`, and apply the job mlflow-user again")


def _client() -> tuple[str, str]:
    return required("MLFLOW_TRACKING_USERNAME"), required("MLFLOW_TRACKING_PASSWORD")


def _url(action: str) -> str:
    return f"{required('MLFLOW_TRACKING_URI').rstrip('/')}/api/2.0/mlflow/users/{action}"


def _wait_for(login: tuple[str, str], remedy: str) -> None:
    deadline, last = time.monotonic() + WAIT_SECONDS, None
    while True:
        try:
            answer = requests.get(_url("current"), auth=login, timeout=_TIMEOUT)
            if answer.ok:
                return
            cause = f"HTTP {answer.status_code}"
        except requests.RequestException as error:
            cause = type(error).__name__
        if time.monotonic() > deadline:
            raise UserError(f"{login[0]} can't log in to MLflow ({cause}); {remedy}")
        if cause != last:
            progress.say(f"Waiting until {login[0]} can log in to MLflow ({cause})")
        last = cause
        time.sleep(2)
