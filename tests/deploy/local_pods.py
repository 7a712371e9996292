"""Running the manifests' containers as local processes: their commands and variables, with folders for mounts."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from docgraph.deploy.manifests import only
from tests.cluster.services import Service
from tests.deploy.kube import ROOT, expand
from tests.deploy.kuberay import all_pods

_PASSED_ON = ("PYTHONPATH", "http_proxy", "https_proxy")


@dataclass
class LocalPods:
    manifests: list
    folder: Path
    secrets: dict
    seed: Path
    """What each /shared holds at first."""

    @property
    def pods(self):
        return all_pods(self.manifests)

    def mounts(self, name):
        spec, found = self.pods[name]["spec"], {}
        for mount in spec["containers"][0]["volumeMounts"]:
            (volume,) = (one for one in spec["volumes"] if one["name"] == mount["name"])
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            folder = found[mount["mountPath"]] = self.folder / (claim or f"{name}-{volume['name']}")
            if folder.exists():
                continue
            folder.mkdir()
            if mount["mountPath"] == "/shared":
                shutil.copytree(self.seed, folder, dirs_exist_ok=True)
            if "configMap" in volume:
                for file, content in only(self.manifests, "ConfigMap", volume["configMap"]["name"])[
                    "data"
                ].items():
                    (folder / file).write_text(content)
        return found

    def process(self, name, container=None, command=None, **added):
        """The command, and the options of `subprocess`. `added` stands for the operator's variables."""
        container = container or self.pods[name]["spec"]["containers"][0]
        # The submitter's paths are for the head.
        mounts = (self.mounts("head") if name == "submitter" else {}) | self.mounts(name)

        def moved(text):
            return re.sub(rf"(?<![\w/])({'|'.join(mounts)})\b", lambda found: str(mounts[found[0]]), text)

        variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "HOME": moved(re.search(r"\bHOME=(\S+)", (ROOT / "k8s" / "Dockerfile").read_text())[1]),
            "TMPDIR": moved("/tmp"),
            "no_proxy": "127.0.0.1,localhost,mlflow",
        }
        for source in container.get("envFrom", []):
            if "configMapRef" in source:
                data = only(self.manifests, "ConfigMap", source["configMapRef"]["name"])["data"]
                variables |= {key: moved(value) for key, value in data.items()}
            else:
                variables |= self.secrets.get(source["secretRef"]["name"], {})
        for variable in container.get("env", []):
            if "value" in variable:
                value = expand(moved(variable["value"]), variables)
            elif secret := variable["valueFrom"].get("secretKeyRef"):
                value = self.secrets[secret["name"]][secret["key"]]
            else:
                value = {"metadata.namespace": "docgraph"}[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            variables[variable["name"]] = value
        words = command or container.get("command", []) + container.get("args", [])
        how = {"env": variables | added, "cwd": variables["HOME"]}
        return [expand(moved(word), variables) for word in words], how

    def run(self, name, container=None):
        command, how = self.process(name, container)
        subprocess.run(command, check=True, timeout=600, **how)

    def service(self, name, is_ready=lambda: True, **options):
        command, how = self.process(name, **options)
        return Service(command, self.folder / f"{name}.log", is_ready, **how)
