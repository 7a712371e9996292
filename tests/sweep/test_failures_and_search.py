import json
import signal
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from docgraph.settings.presets import preset
from tests.commands import Project, is_alive, wait_until


def test_a_nan_trial_fails_visibly_while_joint_trials_go_on(tmp_path, documents, tiny_encoder):
    axes = {"train.lr": [1e30, 0.001, 0.002, 0.003, 0.004, 0.005]}
    project = Project.create(tmp_path, documents, tiny_encoder, [{"axes": axes}], baselines=False)
    summary = project.sweep("--recipe", "joint", "--set", "train.epochs=2", status=1, here=True)
    assert (summary["status"], summary["trials"]) == (
        "incomplete",
        {"total": 6, "trained": 5, "reused": 0, "failed": 1},
    )
    assert summary["best"]["topics"]["settings"]["train.lr"] < 1
    (failed,) = [run for run in project.runs()[1] if run.info.status == "FAILED"]
    assert "NaN" in failed.data.tags["error"]
    assert len(list((tmp_path / "cache" / "steps" / "weights").iterdir())) == 3


def test_a_search_stops_poor_trials_never_repeats_and_resumes(tmp_path, documents, tiny_encoder):
    search = {"train.lr": [1e-7, 1e-6, 1e-5, 0.01, 0.03], "model.hidden": [4, 8]}
    stage = {"settings": {"model.gnn_weight": 1, "train.epochs": 50, "train.patience": 50}, "search": search}
    project = Project.create(tmp_path, documents, tiny_encoder, [stage], baselines=False)

    def tried(summary):
        return summary["trials"]["total"] + summary["trials"].get("stopped_early", 0)

    first, same, more = (
        project.sweep("--budget", budget, "--set", "metric=macro_f1", here=True)
        for budget in ("4", "4", "30")
    )
    stopped = more["trials"].get("stopped_early", 0)
    assert [tried(first), tried(same), tried(more)] == [4, 4, 10]  # the space has only ten points
    assert same["trials"]["trained"] == 0
    assert stopped > 0
    assert (
        len(list((tmp_path / "cache" / "steps" / "trial").iterdir()))
        == more["trials"]["total"]
        == 10 - stopped
    )
    assert more["best"]["topics"]["settings"]["train.lr"] >= 0.01
    best = more["best"]["topics"]
    assert best["varied"] == {name: best["settings"][name] for name in search}


@pytest.fixture(scope="module")
def untrained(tmp_path_factory, documents, tiny_encoder):
    """A grid and a search of a plug-in's own setting, at a rate so low that only the baselines learn."""
    residual = str(Path(__file__).parents[2] / "tune" / "residual_gcn.py")
    models = [{"model.gnn": "gcn"}, {"model.gnn": residual}, {"preset": "fasttext"}]
    idle = {"model.gnn_weight": 1, "train.lr": 1e-9}
    stages = [
        {"settings": idle, "axes": {"model": models, "model.alpha": [0.1, 0.2]}},
        {"settings": idle | {"model.gnn": residual}, "search": {"model.alpha": {"low": 0, "high": 1}}},
    ]
    project = Project.create(tmp_path_factory.mktemp("untrained"), documents, tiny_encoder, stages)
    project.summary = project.sweep("--budget", "1", here=True)
    return project


def test_a_baseline_that_beats_a_search_is_registered(untrained):
    best = untrained.summary["best"]["topics"]
    assert (best["settings"]["model.gnn"], best["registered"]) == ("none", "models:/docgraph-topics/1")


def test_a_plug_ins_setting_varies_beside_models_that_ignore_it(untrained):
    assert untrained.summary["trials"]["total"] == untrained.summary["trials"]["trained"] == 2 + 5
    logged = [
        run.data.params["model.alpha"] for run in untrained.runs()[1] if "model.alpha" in run.data.params
    ]
    (searched,) = set(logged) - {"0.1", "0.2"}
    assert len(logged) == 3 and 0 < float(searched) < 1
    recorded = [trial["settings"].get("model.alpha") for trial in untrained.record["trials"]]
    assert recorded == [None, None, None, 0.1, 0.2, None, float(searched)]


def test_a_stopped_sweep_leaves_no_process_and_resumes(tmp_path, documents, tiny_encoder):
    stage = {"settings": preset("textgcn") | {"train.epochs": 100, "train.patience": 100}}
    project = Project.create(tmp_path, documents, tiny_encoder, [stage], baselines=False)
    words = ["docgraph", "sweep", "--space", "space.yaml", "--out", "out", "--seeds", "12"]
    # A shell's background jobs ignore Ctrl-C, and would pass that on to the sweep.
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)

    def stop(number, when):
        driver = psutil.Popen(words, stderr=subprocess.PIPE, preexec_fn=heed_interrupts, **project.how)
        wait_until(partial(when, driver))
        family = driver.children(recursive=True)
        (scratch,) = [
            member.cmdline()[-1] for member in driver.children() if "scratch.py" in str(member.cmdline())
        ]
        driver.send_signal(number)
        said = driver.communicate(timeout=120)[1]
        wait_until(lambda: not any(map(is_alive, family)) and not Path(scratch).exists(), seconds=60)
        return driver.returncode, said

    def has_raylet(driver):
        with suppress(psutil.NoSuchProcess):
            return "raylet" in [member.name() for member in driver.children()]

    def scores():
        return len(list(tmp_path.glob("cache/steps/test-score/*/manifest.json")))

    def one_more_trial():
        before = scores()
        # A resumed sweep scores the trials that it finds trained before it starts Ray.
        return lambda driver: scores() > before and has_raylet(driver)

    assert stop(signal.SIGKILL, one_more_trial())[0] == -signal.SIGKILL
    for number, when in ((signal.SIGTERM, has_raylet), (signal.SIGINT, one_more_trial())):
        status, said = stop(number, when)
        assert (status, "the same command resumes" in said, "Traceback" in said) == (1, True, False), said
        assert json.loads((tmp_path / "out" / "summary.json").read_text())["status"] == "incomplete"
    project.run("report", "out", here=True)
    counts = project.sweep("--seeds", "12", here=True)["trials"]
    assert 0 < counts["reused"] < counts["trained"] + counts["reused"] == 12
    assert [[run.info.status for run in runs] for runs in project.runs()] == [["FINISHED"], ["FINISHED"] * 12]
