"""Run a compiled pipeline with kfp's local runner. Takes its file, the steps' Python, and its inputs as JSON."""

import json
import os
import sys
from pathlib import Path

import kfp
from kfp import components, local

file, python, inputs = sys.argv[1:]
# As in the image, a step has docgraph's environment and kfp's own code, without kfp's dependencies.
alone = Path("kfp-alone").resolve()
if not alone.exists():
    alone.mkdir()
    (alone / "kfp").symlink_to(Path(kfp.__file__).parent)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(alone), os.environ.get("PYTHONPATH")]))
sys.executable = python

local.init(local.SubprocessRunner(use_venv=False), pipeline_root="artifacts", enable_caching=True)
run = components.load_component_from_file(file)(**json.loads(inputs))
Path("promoted.json").write_text(json.dumps(run.output))
