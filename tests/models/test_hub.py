"""Against a hub on loopback, which, like a mirror, gives none of the hub's headers with a 404."""

import errno
import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download, hf_hub_download

from docgraph.errors import UserError
from docgraph.models import downloads
from docgraph.models import hub as finding
from docgraph.models.encoder_files import POOLING_FILE

NAME = "some/encoder"


@pytest.fixture
def hub(tiny_encoder, tmp_path, monkeypatch):
    paths = filter(Path.is_file, Path(tiny_encoder).rglob("*"))
    served = SimpleNamespace(
        files={path.relative_to(tiny_encoder).as_posix(): path.read_bytes() for path in paths}, forbidden=()
    )

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            tags = {name: hashlib.sha1(data).hexdigest() for name, data in served.files.items()}
            listed = [
                {"type": "file", "path": name, "size": len(served.files[name]), "oid": tags[name]}
                for name in tags
            ]
            name = self.path.split("/", 5)[5]
            body = json.dumps(listed).encode() if "/tree/" in self.path else served.files.get(name, b"")
            self.send_response(403 if name in served.forbidden else 200 if body else 404)
            self.send_header("Content-Length", len(body))
            if name in tags:
                self.send_header("X-Repo-Commit", "a" * 40)
                self.send_header("ETag", tags[name])
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield served
        server.shutdown()


def resolve(offline=False):
    """As a new process would."""
    downloads.described.cache_clear()
    downloads.whole.cache_clear()
    constants.HF_HUB_OFFLINE = offline
    return finding.resolve(NAME)


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_an_encoder_pools_offline_as_it_did_online(pooling, hub):
    if pooling == "cls":
        del hub.files[POOLING_FILE]
    assert resolve().pooling == resolve(offline=True).pooling == pooling


def test_only_the_hubs_own_no_means_that_an_encoder_has_no_pooling_file(hub):
    hub.forbidden = [POOLING_FILE]
    with pytest.raises(UserError, match="doesn't give it"):
        resolve()


def test_an_encoder_that_another_library_cached_in_part_is_refused_offline_and_completed_online(hub):
    for file in ("config.json", "model.safetensors"):
        hf_hub_download(NAME, file)
    with pytest.raises(UserError, match="doesn't say how the encoder some/encoder pools"):
        resolve(offline=True)
    folder = resolve().folder()
    assert {name: (folder / name).read_bytes() for name in hub.files} == hub.files
    assert resolve(offline=True).folder() == folder


@pytest.mark.parametrize("is_described", [False, True])
def test_a_full_disk_is_not_blamed_on_the_connection(is_described, hub, monkeypatch):
    def fill(*args, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if is_described:
        resolve()
    monkeypatch.setattr(file_download, "http_get", fill)
    with pytest.raises(UserError, match=r"No space left on device\); make room there, or set HF_HOME"):
        resolve().folder()
