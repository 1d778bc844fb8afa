import pytest

from tests.support.cluster import Cluster
from tests.support.databases import DatabaseServer
from tests.support.server import eventually
from tests.support.traffic import TENANTS

ONE = {"min_replicas": 1, "max_replicas": 1, "cpus": 0.1, "threads": 1}
FIXED_SIZES = {
    "gateway": ONE | {"min_replicas": 2, "max_replicas": 2},
    "embedder": ONE,
    "search": ONE | {"shards": 1},
    "evaluator": ONE,
    "llm": ONE,
}


@pytest.fixture(scope="package")
def postgres():
    server = DatabaseServer("postgresql")
    yield server
    server.close()


@pytest.fixture(scope="package")
def running_cluster(tmp_path_factory, running_upstream, postgres):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "keys.yaml").write_text("".join(f"{tenant}: {tenant}\n" for tenant in TENANTS))
    env = {"PARACACHE_STORE_URL": postgres.new_database(), "PARACACHE_KEYS_FILE": folder / "keys.yaml"}
    with Cluster(folder, running_upstream.url, dict(FIXED_SIZES), env) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster, upstream):
    """A head and two workers on PostgreSQL. The tests share it, since it takes long to start."""
    eventually(running_cluster.is_ready, seconds=120, pause=0.5)
    return running_cluster
