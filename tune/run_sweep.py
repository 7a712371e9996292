"""The same as `docgraph sweep`, from a clone, whether or not its `.venv` is activated."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    own = ROOT / ".venv" / "bin" / "python"
    if (ROOT / ".venv" / "installed").exists():
        python = str(own)
    elif find_spec("docgraph") and find_spec("ray"):
        python = sys.executable
    else:
        print(f"docgraph is not installed yet; run `make install` in {ROOT}", file=sys.stderr)
        sys.exit(2)
    os.execv(python, [python, "-m", "docgraph", "sweep", *sys.argv[1:]])
