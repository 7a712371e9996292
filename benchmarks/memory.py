"""The peak memory of a command, summed over all its processes.

    python -m benchmarks.memory COMMAND…

RSS counts a shared page once for each process that maps it, and PSS counts it once in all.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress

import psutil


def watch(command: subprocess.Popen[bytes]) -> dict[str, float]:
    started, root = time.monotonic(), psutil.Process(command.pid)
    peak_rss = peak_pss = 0
    while command.poll() is None:
        rss = pss = 0
        with suppress(psutil.NoSuchProcess):
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    memory = process.memory_full_info()
                    rss, pss = rss + memory.rss, pss + memory.pss
        peak_rss, peak_pss = max(peak_rss, rss), max(peak_pss, pss)
        with suppress(subprocess.TimeoutExpired):
            command.wait(0.25)
    peaks = {"peak_rss_gb": round(peak_rss / 1e9, 2), "peak_pss_gb": round(peak_pss / 1e9, 2)}
    return {"status": command.returncode, "seconds": round(time.monotonic() - started, 1)} | peaks


if __name__ == "__main__":
    print(json.dumps(watch(subprocess.Popen(sys.argv[1:]))))
