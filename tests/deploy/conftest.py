import pytest

from tests.conftest import SHARED
from tests.deploy.kube import api_server


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    schemas = sorted((SHARED / "kuberay").glob("ray.io_*.yaml.gz"))
    if not schemas:
        pytest.skip("KubeRay's schemas are not in ../shared/kuberay")
    with api_server(tmp_path_factory.mktemp("kubernetes"), schemas) as server:
        yield server
