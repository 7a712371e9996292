import pytest

from tests.cluster.services import mlflow_server, postgres, s3_server


@pytest.fixture(scope="session")
def aws(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    with postgres() as database, mlflow_server(tmp_path_factory.mktemp("mlflow"), database) as server:
        yield server
