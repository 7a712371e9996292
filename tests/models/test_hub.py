import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

FILES = {"config.json": b"{}", "1_Pooling/config.json": b'{"pooling_mode_mean_tokens": true}'}


@pytest.mark.parametrize(("status", "said"), [(200, "mean"), (404, "cls"), (403, "doesn't give it")])
def test_only_the_hubs_own_no_means_that_an_encoder_has_no_pooling_file(status, said, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.split("/", 5)[5]
            self.send_response(200 if name == "config.json" else status)
            headers = {"X-Repo-Commit": "a" * 40, "ETag": len(name), "Content-Length": len(FILES[name])}
            for header, value in headers.items():
                self.send_header(header, value)
            self.end_headers()
            self.wfile.write(FILES[name] * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        own = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        program = "from docgraph.models.hub import resolve; print(resolve('some/encoder').pooling)"
        done = subprocess.run(
            [sys.executable, "-c", program], env=os.environ | own, capture_output=True, text=True
        )
        hub.shutdown()
    assert said in (done.stdout or done.stderr).splitlines()[-1]
