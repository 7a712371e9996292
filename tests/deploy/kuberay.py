"""What KubeRay 1.7's operator does with a RayJob, as far as these tests depend on it."""

import copy
import re

from docgraph.deploy.manifests import only


def broken_rules(job):
    """What the operator refuses, or runs to no purpose, although the schema accepts it."""
    spec, name = job["spec"], job["metadata"]["name"]
    cluster = spec["rayClusterSpec"]
    workers = cluster["workerGroupSpecs"]
    version = tuple(map(int, cluster.get("rayVersion", "0").split(".")))
    rules = {
        "name": len(name) <= 47 and re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name),
        # The only mode that takes a submitter's template, and so its security context.
        "submission mode": spec["submissionMode"] == "K8sJobMode",
        "shutdown": spec.get("shutdownAfterJobFinishes"),  # a TTL and `suspend` both need it
        "retries": spec.get("backoffLimit", 0) > 0 and "clusterSelector" not in spec,
        "token": cluster.get("authOptions") == {"mode": "token"} and version >= (2, 52),
        "autoscaler": cluster.get("enableInTreeAutoscaling")
        and cluster["autoscalerOptions"]["version"] == "v2",
        "restarts": all(pod["spec"]["restartPolicy"] == "Never" for pod in ray_pods(job).values()),
        "replicas": all(0 == one["minReplicas"] <= one["replicas"] <= one["maxReplicas"] for one in workers),
        # A command of its own would replace the one that submits the entrypoint.
        "submitter": "command" not in spec["submitterPodTemplate"]["spec"]["containers"][0],
    }
    return [rule for rule, holds in rules.items() if not holds]


def ray_pods(job):
    """The pods' templates, with the containers that the operator adds."""
    spec = copy.deepcopy(job["spec"])
    cluster = spec["rayClusterSpec"]
    head, (worker,) = (
        cluster["headGroupSpec"]["template"],
        (g["template"] for g in cluster["workerGroupSpecs"]),
    )

    def added(name, source, pod):
        inherited = {key: source[key] for key in ("securityContext", "volumeMounts") if key in source}
        return {"name": name, "image": pod["spec"]["containers"][0]["image"]} | inherited

    head["spec"]["containers"].append(added("autoscaler", cluster["autoscalerOptions"], head))
    worker["spec"]["initContainers"] = [added("wait-gcs-ready", worker["spec"]["containers"][0], worker)]
    return {"head": head, "worker": worker, "submitter": spec["submitterPodTemplate"]}


def all_pods(manifests):
    """By component."""
    workloads = [one for one in manifests if one["kind"] in ("Deployment", "StatefulSet", "Job")]
    pods = ray_pods(only(manifests, "RayJob"))
    for workload in copy.deepcopy(workloads):
        pod = pods[workload["metadata"]["name"]] = workload["spec"]["template"]
        for claim in workload["spec"].get("volumeClaimTemplates", []):
            name = claim["metadata"]["name"]
            pod["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    return pods


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def start_command(group, ray="ray", **more):
    """The container's own arguments, then `ray start` with the group's parameters."""
    container = group["template"]["spec"]["containers"][0]
    resources = container["resources"]["requests"] | container["resources"]["limits"]
    parameters = {"num-cpus": resources["cpu"]} | group["rayStartParams"] | more
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in parameters.items()]
    script = " && ".join([*container.get("args", []), f"{ray} start --block {' '.join(flags)}"])
    return ["bash", "-c", "--", script]


def submit_command(job, dashboard):
    """The entrypoint goes into the submitter's script as it is, unquoted."""
    address = f"--address http://{dashboard}"
    script = f"ray job submit {address} --no-wait --submission-id sweep -- {job['spec']['entrypoint']} ; "
    return ["bash", "-ce", "--", f"{script}ray job logs {address} --follow sweep"]
