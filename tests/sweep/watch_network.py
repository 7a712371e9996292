"""Run a command in this network namespace, and print where it listened and what it asked a proxy for."""

import json
import os
import socketserver
import subprocess
import sys
import threading
import time

import psutil

asked, listening = [], set()


class Recorder(socketserver.StreamRequestHandler):
    def handle(self):
        asked.append(self.rfile.readline().decode())
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")


def unroutable_packets():
    """Attempts that bypass the proxy find no route here, and the kernel counts them."""
    names, values = (line.split() for line in open("/proc/net/snmp") if line.startswith("Ip:"))  # noqa: PTH123, SIM115
    return int(values[names.index("OutNoRoutes")])


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder) as proxy:
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{proxy.server_address[1]}"
    proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
    command = subprocess.Popen(sys.argv[1:], env=os.environ | proxies, stdout=sys.stderr)
    while command.poll() is None:
        listening |= {one.laddr for one in psutil.net_connections() if one.status == psutil.CONN_LISTEN}
        time.sleep(0.3)
print(
    json.dumps(
        {
            "status": command.returncode,
            "asked": asked,
            "listening": sorted(listening),
            "unroutable": unroutable_packets(),
        }
    )
)
