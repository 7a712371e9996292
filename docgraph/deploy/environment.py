"""The variables that the manifests set."""

import os

from docgraph.errors import UserError


def required(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise UserError(f"{name} is empty or not set; check the ConfigMap `docgraph` and the secrets")
    return value
