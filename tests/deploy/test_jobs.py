import pytest

from docgraph.deploy import accounts
from docgraph.deploy.__main__ import main
from tests.cluster.services import HOST, free_ports


@pytest.fixture
def job(monkeypatch, capsys):
    def run(*words, **variables):
        monkeypatch.setattr("sys.argv", ["deploy", *words])
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return main(), capsys.readouterr().err

    return run


def test_staging_reads_each_benchmark(job, tmp_path):
    (tmp_path / "data" / "corpus").mkdir(parents=True)
    (tmp_path / "data" / "R8.txt").write_text("0\ttrain\ta\n1\ttrain\tb\n2\ttest\ta\n")
    (tmp_path / "data" / "corpus" / "R8.txt").write_text("one\ntwo\nthree\n")
    assert job("stage", "--data", "R8", DOCGRAPH_DATA=tmp_path) == (0, "R8: 3 documents\n")
    for name, message in (("mr", "lacks data/mr.txt"), ("r9", "not a benchmark")):
        status, said = job("stage", "--data", name)
        assert status == 2 and message in said


def test_the_head_waits_for_mlflow_only_so_long(job, monkeypatch):
    monkeypatch.setattr(accounts, "WAIT_SECONDS", 0)
    login = {"MLFLOW_TRACKING_USERNAME": "sweeps", "MLFLOW_TRACKING_PASSWORD": "not-to-be-shown"}
    nowhere = f"http://{HOST}:{free_ports(1)[0]}"
    status, said = job(
        "prepare", "/shared/data", DOCGRAPH_STORAGE="/shared", MLFLOW_TRACKING_URI=nowhere, **login
    )
    assert status == 2 and "sweeps can't log in to MLflow (ConnectionError)" in said
    assert "not-to-be-shown" not in said


def test_an_empty_secret_is_refused(job):
    status, said = job("add-user", MLFLOW_AUTH_ADMIN_PASSWORD="")
    assert status == 2 and "MLFLOW_AUTH_ADMIN_PASSWORD is empty" in said
