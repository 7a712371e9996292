"""Reading and writing Kubernetes manifests."""

import sys
from pathlib import Path
from typing import Any

import yaml

from docgraph.errors import UserError

Manifest = dict[str, Any]

_REMEDY = "give --like the output of `kubectl kustomize k8s/overlays/NAME`"


def read_manifests(file: str) -> list[Manifest]:
    """`-` is standard input."""
    try:
        content = sys.stdin.buffer.read() if file == "-" else Path(file).expanduser().read_bytes()
        return [found for found in yaml.safe_load_all(content) if isinstance(found, dict)]
    except OSError as error:
        raise UserError(f"can't read {file} ({error.strerror}); {_REMEDY}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML ({' '.join(str(error).split())}); {_REMEDY}") from None


def only(manifests: list[Manifest], kind: str, name: str | None = None) -> Manifest:
    found = [
        manifest
        for manifest in manifests
        if manifest.get("kind") == kind and name in (None, manifest.get("metadata", {}).get("name"))
    ]
    if len(found) != 1:
        wanted = f"{kind} named {name}" if name else kind
        raise UserError(f"one {wanted} is needed, and the manifests hold {len(found)}; {_REMEDY}")
    return found[0]


def as_yaml(manifest: Manifest) -> str:
    return yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True, width=1000).rstrip("\n")
